// The examples as a user runs them: against the built package.
import { execFile, execFileSync } from "node:child_process";
import { readdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { say, textsOf } from "../../src/testing/index.ts";
import { spawnListening } from "../sockets/support.ts";
import { shell } from "../support/agents.ts";
import { makeSite } from "../support/site.ts";
import { REVIEW_ANSWER, relay, reviewScript } from "./support.ts";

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
  async scripted() {
    expect(await run(await makeSite(), "scripted.ts")).toBe("The total is 42.\n");
  },
};

test.each(readdirSync("examples").filter((file) => file.endsWith(".ts")))("examples/%s runs", (file) =>
  examples[file.slice(0, -".ts".length)](),
);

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
