import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { makeRepository, opening, relay, taskOf } from "../library/support.ts";
import { shell } from "../support/agents.ts";
import { forever, gate, makeSite } from "../support/site.ts";
import { heddle } from "./support.ts";

const reply = (request) => [say(`re:\n${taskOf(request)}`)];
const map = (site, args: string[], stdin: string | Buffer) =>
  heddle(site, ["map", "--skip-git-repo-check", ...args], { stdin });

test("items are text as people pipe it, and each has one line of result, in order", async () => {
  const site = await makeSite({ script: reply });
  const { code, stdout } = await map(site, ["<{}>"], "\ufeff007\r\n\r\n  $& {} 'x'  \n007\nnull");
  const items = ["007", "$& {} 'x'", "007", "null"];
  expect([code, stdout]).toEqual([0, items.map((item) => `done\t${item}\tre:\\n<${item}>\n`).join("")]);
  expect(site.model.requests).toHaveLength(4);
  expect((await map(site, ["Look at"], "a\0b\0")).stdout).toBe("done\ta\tre:\\na\ndone\tb\tre:\\nb\n");
});

test("a named job that is stopped and run again asks only for what is left, and `jobs` shows how it stands", async () => {
  const hanging = gate();
  const site = await makeSite({
    tables: "[heddle.prices.scripted]\ninput = 1000\noutput = 1000",
    script(request) {
      if (taskOf(request) === "bad") throw new Error("out of ink");
      return taskOf(request) === "slow" ? opening(hanging, [pause(forever)]) : reply(request);
    },
  });
  const run = (items) => map(site, ["--job", "j", "--json", "--width", "1", "{}"], items);
  const first = await run("good\nbad\n");
  expect([first.code, first.json()]).toMatchObject([
    1,
    [
      { item: "good", status: "done" },
      { status: "failed", error: expect.stringMatching(/ink/) },
    ],
  ]);
  const stopped = run("good\nslow\n");
  await hanging.opened;
  stopped.child.kill("SIGINT");
  expect((await stopped).code).toBe(1);
  const [listed] = (await heddle(site, ["jobs", "--json"])).json();
  expect(listed).toMatchObject({ name: "j", done: 1, failed: 1, waiting: 1 });
  expect(listed.usage.costUsd).toBeGreaterThan(0);

  site.model.script = reply;
  site.model.requests.length = 0;
  const last = await run("slow\nbad\ngood\n");
  expect([last.code, last.json().map(({ result }) => result)]).toEqual([0, ["re:\nslow", "re:\nbad", "re:\ngood"]]);
  expect(site.model.requests.map(taskOf).sort()).toEqual(["bad", "slow"]);
  expect((await heddle(site, ["jobs"])).stdout).toMatch(/DONE +FAILED +WAITING.*\nj +3 +0 +0 .*\$\d/);
});

test("--merge brings each workspace back, and names a conflict and the branch that keeps its work", async () => {
  const site = await makeSite({ script: (request) => relay(request, shell(taskOf(request))) });
  makeRepository(site.cwd, { a: "old\n", b: "old\n" });
  const { code, json } = await map(site, ["--merge", "--json", "echo {}"], "1 > a\n2 > a\n3 > b\n");
  expect([
    code,
    json()
      .map(({ status }) => status)
      .sort(),
  ]).toEqual([1, ["conflict", "done", "done"]]);
  expect(json().find(({ conflicts }) => conflicts)).toMatchObject({ conflicts: ["a"], branch: expect.any(String) });
  expect(["a", "b"].map((name) => readFileSync(join(site.cwd, name), "utf8")).join("")).toMatch(/^[12]\n3\n$/);
});

test("exec's flags reach the agents, and bad input is refused before any model call", async () => {
  const site = await makeSite({ script: () => [say('{"n":1}')] });
  const schema = {
    type: "object",
    properties: { n: { type: "number" } },
    required: ["n"],
    additionalProperties: false,
  };
  writeFileSync(join(site.cwd, "schema.json"), JSON.stringify(schema));
  const { json } = await map(site, ["-m", "other", "--output-schema", "schema.json", "--json", "{}"], "a");
  expect([json()[0].result, site.model.requests[0]!.model]).toEqual([{ n: 1 }, "other"]);
  expect((await map(site, ["--width", "0", "{}"], "a")).stderr).toMatch(/--width must be/);
  expect((await map(site, ["{}"], Buffer.from([0xff, 0xfe, 0x61, 0]))).stderr).toMatch(/not UTF-8/);
  expect((await heddle(site, ["map", "{}"], { stdin: "a" })).stderr).toMatch(/not in a git repository/);
  expect(await map(site, ["--max-cost-usd", "1", "{}"], "a")).toMatchObject({ code: 1 });
  expect(site.model.requests).toHaveLength(1);
});
