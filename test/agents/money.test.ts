// The scripted model reports 100 tokens in and 20 out for every reply.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { profileOf } from "../../src/model/catalogue/catalogue.ts";
import { priceFor } from "../../src/model/catalogue/prices.ts";
import { costOf, NO_TOKENS } from "../../src/protocol/usage.ts";
import { call, pause, say } from "../../src/testing/index.ts";
import { exec } from "../cli/support.ts";
import { forever, lastUserText, makeSite } from "../support/site.ts";

/** A reply costs $0.0021. */
const PRICES = "[heddle.prices.scripted]\ninput = 1\noutput = 100";
const usage = (replies: number) => ({
  inputTokens: 100 * replies,
  outputTokens: 20 * replies,
  costUsd: Number((0.0021 * replies).toFixed(6)),
});

async function child(client, threadId: string, task_name: string, more = {}) {
  const spawned = await client.call("heddle/agent/spawn", { threadId, task_name, message: "task", ...more });
  return { ...spawned, ...(await client.waitFor("turn/completed", (done) => done.threadId === spawned.threadId)) };
}

test("cached and written input, a long request and a service tier each have their own price", () => {
  const { prices } = profileOf("gpt-6.3-astra");
  const [short, long] = prices as any[];
  const counts = {
    ...NO_TOKENS,
    inputTokens: 6e6,
    cachedInputTokens: 2e6,
    cacheWriteInputTokens: 3e6,
    outputTokens: 1e6,
  };
  expect(costOf(counts, priceFor(prices, 1000, null)!)).toBeCloseTo(
    short.input + 2 * short.cachedInput + 3 * short.cacheWrite + short.output,
  );
  expect(priceFor(prices, long.above + 1, "flex")!.output).toBe(long.output / 2);
  expect(long.output).toBeGreaterThan(short.output);
  expect(priceFor(profileOf("unheard-of").prices, 1, null)).toBeNull();
});

test("usage is given by turn, agent and tree, counts a forked history once, and lasts across a revert and a restart", async () => {
  const site = await makeSite({ tables: PRICES });
  const client = await site.launch();
  const root = await client.start();
  const first = await client.turn(root);
  const a = await child(client, root, "a");
  await child(client, a.threadId, "b");
  const second = await client.turn(root);
  const read = (from, threadId: string, turnId?: string) => from.call("heddle/usage/read", { threadId, turnId });
  const all = (from) => Promise.all([read(from, root), read(from, a.threadId), read(from, root, first.id)]);
  expect(await all(client)).toMatchObject([usage(4), usage(2), usage(3)]);
  expect(await read(client, root, second.id)).toMatchObject(usage(1));
  await client.call("thread/revert", { threadId: root, beforeTurnId: second.id });
  await client.kill();
  expect(await all(await site.launch())).toMatchObject([usage(4), usage(2), usage(3)]);
});

test("one call with no known price makes the cost unknown", async () => {
  const client = await (await makeSite({ tables: PRICES })).launch();
  const threadId = await client.start();
  await client.turn(threadId);
  await child(client, threadId, "a", { model: "other" });
  expect(await client.call("heddle/usage/read", { threadId })).toMatchObject({ inputTokens: 200, costUsd: null });
});

test("max_cost_usd holds for a tree's agents side by side, and after a restart", async () => {
  const site = await makeSite({ tables: `${PRICES}\n[heddle.agents]\nmax_cost_usd = 0.02` });
  const client = await site.launch();
  const threadId = await client.start();
  const ends = await Promise.all(
    Array.from({ length: 20 }, (_, index) => child(client, threadId, `a${index}`, { fork_turns: "none" })),
  );
  const { costUsd } = await client.call("heddle/usage/read", { threadId });
  expect(costUsd).toBeGreaterThan(0.01);
  expect(costUsd).toBeLessThanOrEqual(0.02);
  expect(ends.find(({ turn }) => turn.error).turn.error).toMatchObject({
    codexErrorInfo: "sessionBudgetExceeded",
    message: expect.stringContaining("max_cost_usd"),
  });
  await client.kill();
  const [next, requests] = [await site.launch(), site.model.requests.length];
  await next.call("thread/resume", { threadId });
  expect([(await next.turn(threadId)).status, site.model.requests.length]).toEqual(["failed", requests]);
});

test("max_cost_usd makes no call to a model whose price is not known", async () => {
  const site = await makeSite();
  expect(await exec(site, ["--max-cost-usd", "5", "go"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("[heddle.prices.MODEL]"),
  });
  expect(site.model.requests).toEqual([]);
});

const looping = (request) => [lastUserText(request) === "hold" ? pause(forever) : call("update_plan", { plan: [] })];

test("a subagent's turn fails past its max_steps", async () => {
  const site = await makeSite({ script: looping });
  const client = await site.launch();
  const { turn } = await child(client, await client.start(), "a", { max_steps: 3 });
  expect([turn.error.codexErrorInfo, site.model.requests.length]).toEqual(["sessionBudgetExceeded", 3]);
});

test.each([
  [["--max-steps", "2", "go"], /max_steps of 2/],
  [["--timeout", "0.2", "hold"], /timeout of 0.2 s/],
  [["--timeout", "soon", "go"], /--timeout must be a positive number/],
])("exec %j fails, and leaves no older answer in its file", async (args, cause) => {
  const site = await makeSite({ script: looping });
  writeFileSync(join(site.cwd, "answer"), "older");
  expect(await exec(site, ["-o", "answer", ...args])).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) });
  expect(readFileSync(join(site.cwd, "answer"), "utf8")).toBe("");
});

test("exec --json counts subagents, and gives the cost", async () => {
  const steps = [call("spawn_agent", { task_name: "a", message: "task" }, "agents"), call("wait_agent", {}, "agents")];
  const script = (request) => [(!request.headers["x-codex-parent-thread-id"] && steps.shift()) || say("done")];
  const site = await makeSite({ script, tables: PRICES });
  const { usage: total } = (await exec(site, ["--json", "go"])).json().at(-1);
  expect(total).toMatchObject({ input_tokens: 400, cost_usd: 0.0084 });
});
