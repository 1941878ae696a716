// The examples as a user runs them: against the built package.
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { call, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { heddle } from "../cli/support.ts";
import { spawnListening } from "../sockets/support.ts";
import { shell } from "../support/agents.ts";
import { makeSite } from "../support/site.ts";
import { makeRepository, REVIEW_ANSWER, relay, reviewScript, taskOf } from "./support.ts";

const node = ({ cwd, env }, ...args: string[]) =>
  promisify(execFile)(process.execPath, args, { cwd, env, timeout: 30_000 });
const run = async (site, name: string, ...args: string[]) =>
  (await node(site, resolve("examples", name), ...args)).stdout;

/** Runs a few lines that import the package, from inside it. */
const runLines = ({ env }, lines: string) => node({ cwd: ".", env }, "--eval", lines);

const examples = {
  async review() {
    expect(await run(await makeSite({ script: reviewScript }), "review.ts")).toBe(`${REVIEW_ANSWER}\n`);
  },
  async conversation() {
    const site = await makeSite({ script: (request) => [say(`after ${textsOf(request, "assistant").length}`)] });
    expect(await run(site, "conversation.ts")).toBe("after 0\nafter 1\nafter 2\nafter 2\n");
  },
  async approvals() {
    const site = await makeSite({
      script: (request) => relay(request, shell("git status --short"), shell("rm new.txt")),
    });
    execFileSync("git", ["init", "-q"], site);
    writeFileSync(join(site.cwd, "new.txt"), "");
    const { url } = await spawnListening(site, "ws://127.0.0.1:0");
    expect(await run(site, "approvals.ts", url)).toMatch(/\?\? new\.txt\s*\|.*(declined|rejected)/s);
  },
  async fleet() {
    const site = await makeSite({
      tables: "[heddle.prices.scripted]\ninput = 1\noutput = 1",
      script: (request) => [
        trailingOutputs(request).length
          ? say('{"testsPass":true}')
          : shell(`echo esm > ${taskOf(request).split(" ")[1]}/index.js`),
      ],
    });
    makeRepository(site.cwd, { "packages/a/index.js": "cjs\n", "packages/b/index.js": "cjs\n" });
    expect(await run(site, "fleet.ts")).toMatch(/: merged\n.: merged\nThe job has run to its end.*costUsd: 0\.\d/s);
    expect(readFileSync(join(site.cwd, "packages/b/index.js"), "utf8")).toBe("esm\n");
    expect(await run(site, "fleet.ts")).toMatch(/^.: merged\n.: merged\n\{/);
    expect(site.model.requests).toHaveLength(4);
  },
  async job() {
    const site = await makeSite({ script: (request) => [say(JSON.stringify({ bugs: [taskOf(request)] }))] });
    makeRepository(site.cwd, { "src/a.ts": "", "src/b.ts": "" });
    for (const _ of [1, 2])
      expect(await run(site, "job.ts")).toMatch(/Review src\/a\.ts.*Review src\/b\.ts.*inputTokens/s);
    expect(site.model.requests).toHaveLength(2);
  },
  async "long-approval"() {
    const site = await makeSite({
      script: (request) => relay(request, call("refund", { order: "1042", dollars: 250 })),
    });
    expect(await run(site, "long-approval.ts")).toMatch(/^Waiting for/);
    const [, command] = /^Waiting for: heddle (.*)\n$/.exec(await run(site, "long-approval.ts"))!;
    expect((await heddle(site, command!.split(" "))).code).toBe(0);
    expect(await run(site, "long-approval.ts")).toBe("Refunded $250 for order 1042.\nRefunded.\n");
    expect(await run(site, "long-approval.ts")).toBe("Refunded.\n");
  },
  async "web-server"() {
    const site = await makeSite({ script: (request) => relay(request, call("orders", {})) });
    const child = spawn(process.execPath, [resolve("examples/web-server.ts")], {
      cwd: site.cwd,
      env: { ...site.env, PORT: "0" },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const { port } = JSON.parse((await once(child.stdout, "data"))[0]);
    const ask = (body, authorization = "Bearer demo-token") =>
      fetch(`http://127.0.0.1:${port}`, { method: "POST", body, headers: { authorization } });
    expect(await (await ask("Where is it?")).text()).toContain("shipped");
    expect([(await ask("x".repeat(3000))).status, (await ask("Hi", "")).status]).toEqual([422, 401]);
    expect(site.model.requests[0]!.tools.map(({ name }) => name)).toEqual(["orders"]);
    child.kill("SIGTERM");
    expect((await once(child, "exit"))[0]).toBe(0);
  },
  async scripted() {
    expect(await run(await makeSite(), "scripted.ts")).toBe("The total is 42.\n");
  },
};

test.each(readdirSync("examples").filter((file) => file.endsWith(".ts")))("examples/%s runs", (file) =>
  examples[file.slice(0, -".ts".length)](),
);

test.each([
  ["README.md", "job.ts"],
  ["docs/library.md", "review.ts"],
  ["docs/fleet.md", "fleet.ts"],
  ["docs/long-approval.md", "long-approval.ts"],
  ["docs/web-server.md", "web-server.ts"],
])("%s shows examples/%s as it is", (page, example) => {
  expect(readFileSync(page, "utf8")).toContain(
    readFileSync(join("examples", example), "utf8").replace(/^(\/\/.*\n)+/, ""),
  );
});

test("connect loads none of the server", async () => {
  const site = await makeSite();
  const { url } = await spawnListening(site, "ws://127.0.0.1:0");
  const { stdout } = await runLines(
    site,
    `import { createRequire } from "node:module";
     import { agent, connect } from "heddle";
     const heddle = await connect(${JSON.stringify(url)});
     console.log(await heddle.start(agent({ instructions: "" }), "hi").result());
     console.log(Object.keys(createRequire(import.meta.url).cache).filter((file) => /sqlite|piscina/.test(file)));
     await heddle.close();`,
  );
  expect(stdout).toBe("re:hi\n[]\n");
});

test.each([
  ["config.toml", "model = ", /config\.toml/],
  ["locks", "a file where a folder must be", /locks/],
  ["heddle.db", "not a database, though long enough to have the header of one".repeat(9), /heddle\.db/],
])("openHeddle names a broken %s, and leaves nothing that keeps the process alive", async (file, text, message) => {
  const site = await makeSite();
  writeFileSync(join(site.home, file), text);
  const lines = `import { openHeddle } from "heddle"; await openHeddle().catch((error) => console.log(String(error)));`;
  expect((await runLines(site, lines)).stdout).toMatch(message);
});
