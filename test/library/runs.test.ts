import { getEventListeners } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { MAX_UNREAD_CHARACTERS } from "../../src/client/event-queue.ts";
import { agent, HeddleError, ThreadManager, tool } from "../../src/index.ts";
import { call, pause, say, textsOf } from "../../src/testing/index.ts";
import { shell } from "../support/agents.ts";
import { echo, forever, gate, lastUserText, makeSite } from "../support/site.ts";
import { eventsOf, instructionsOf, localSite, relay, remoteSite, untilDelta } from "./support.ts";

const plain = agent({ instructions: "plain" });
const withTool = (instructions: string, run) =>
  agent({ instructions, tools: { work: tool({ description: "", input: z.object({ n: z.number() }), run }) } });

describe.each([
  ["in this process", localSite],
  ["over a socket", remoteSite],
])("%s", (_, openSite) => {
  test("a run gives its own events and its answer, read in either order", async () => {
    const { heddle } = await openSite();
    const [one, two] = [heddle.start(plain, "one"), heddle.start(plain, [{ type: "text", text: "two" }])];
    const events = await eventsOf(one);
    expect(await Promise.all([one.result(), two.result()])).toEqual(["re:one", "re:two"]);
    expect(new Set(events.map(({ params }) => params.threadId))).toEqual(new Set([(await one.thread()).id]));
    expect((await eventsOf(two)).map(({ method }) => method).join()).toMatch(/turn\/started.*delta.*turn\/completed$/);
  });

  test("closing fails every open run, and a later client finds the turn", async () => {
    const { heddle, open } = await openSite();
    const running = heddle.start(plain, "hold");
    await untilDelta(running);
    const runs = [running, running.followUp("queued"), heddle.start(plain, "hold")];
    await heddle.close();
    for (const run of [...runs, heddle.start(plain, "late")]) {
      await expect(run.result()).rejects.toMatchObject({ code: expect.stringMatching(/disconnected|shutting_down/) });
    }
    const { thread } = await (await open()).request("thread/read", { threadId: (await running.thread()).id });
    expect(thread.preview).toBe("hold");
  });
});

test("follow-ups take their turns in order, also after the thread was unloaded", async () => {
  const { heddle, model } = await localSite({ top: "thread_unload_delay_secs = 0" });
  const closed = gate();
  heddle.listen(({ method }) => method === "thread/closed" && closed.open());
  const first = heddle.start(plain, "a");
  const answers = [first, first.followUp("b"), first.followUp("c")].map((run) => run.result());
  expect(await Promise.all(answers)).toEqual(["re:a", "re:b", "re:c"]);
  await closed.opened;
  expect(await first.followUp("d").result()).toBe("re:d");
  expect(textsOf(model.requests.at(-1)!, "assistant")).toEqual(["re:a", "re:b", "re:c"]);
});

test("resume and fork keep the history, and take the new agent's instructions and tools", async () => {
  const script = (request) =>
    instructionsOf(request) === "plain" ? echo(request) : relay(request, call("work", { n: 2 }));
  const { heddle, model } = await localSite({ script });
  const first = heddle.start(plain, "a");
  await first.result();
  const { id } = await first.thread();
  const resumed = heddle.resume(
    withTool("doubles", ({ n }) => n * 2),
    id,
    "b",
  );
  expect([await resumed.result(), (await resumed.thread()).id]).toEqual(["4", id]);
  const square = tool({ description: "other", input: z.object({}), run: () => "forked" });
  const fork = heddle.fork(agent({ instructions: "forks", tools: { work: square } }), id, "c");
  expect(await fork.result()).toBe("forked");
  expect(textsOf(model.requests.at(-1)!, "assistant")).toEqual(["re:a", "4"]);
  expect(model.requests.at(-1)!.tools).toContainEqual(expect.objectContaining({ description: "other" }));
  expect((await fork.thread()).id).not.toBe(id);
});

test("resume with no input carries on a cut turn, and afterwards gives its stored answer", async () => {
  const { heddle, open, model } = await localSite();
  const cut = heddle.start(plain, "hold");
  await untilDelta(cut);
  await heddle.close();
  model.script = () => [say("finished")];
  const [later, { id }] = [await open(), await cut.thread()];
  expect(await later.resume(plain, id).result()).toBe("finished");
  expect(await later.resume(plain, id).result()).toBe("finished");
  expect(model.requests).toHaveLength(2);
});

test("resume with no input joins a turn that went on while the client was away", async () => {
  const { heddle, open } = await remoteSite({ script: (request) => relay(request, call("work", { n: 1 })) });
  const called = gate<AbortSignal>();
  const first = heddle.start(
    withTool("w", (_, { signal }) => Promise.all([called.open(signal), forever])),
    "go",
  );
  const signal = await called.opened;
  await heddle.close();
  expect(signal.aborted).toBe(true);
  const again = (await open()).resume(
    withTool("w", () => "second client"),
    (await first.thread()).id,
  );
  expect(await again.result()).toBe("second client");
});

test("a steer joins the turn, even one given before the thread exists, and is refused after it", async () => {
  const steered = gate();
  const { heddle } = await localSite({ script: (request) => [pause(steered.opened), ...echo(request)] });
  const run = heddle.start(plain, "a");
  await run.steer("b");
  steered.open();
  expect(await run.result()).toBe("re:b");
  await expect(run.steer("c")).rejects.toThrow(/no active turn/);
});

test("a signal interrupts a run at any stage, and one that is already aborted starts nothing", async () => {
  const { heddle } = await localSite();
  const never = heddle.start(plain, "hold", { signal: AbortSignal.abort("why") });
  await expect(never.result()).rejects.toMatchObject({ code: "turn_interrupted", cause: "why" });
  expect((await heddle.request("thread/loaded/list", {})).data).toEqual([]);

  const controller = new AbortController();
  const streaming = heddle.start(plain, "hold", controller);
  await untilDelta(streaming);
  const beginning = heddle.start(plain, "hold", controller);
  await beginning.thread();
  controller.abort();
  for (const run of [streaming, beginning]) await expect(run.result()).rejects.toThrow(/interrupted/);
  expect(await streaming.followUp("on").result()).toBe("re:on");
});

test("a failure is a HeddleError from result(), and no unhandled rejection when nobody asks", async () => {
  const { heddle } = await localSite({ script: () => Promise.reject(new Error("no such model")) });
  const runs = [heddle.start(plain, "a"), heddle.resume(plain, crypto.randomUUID(), "b")];
  for (const run of runs) await eventsOf(run);
  await new Promise(setImmediate);
  await expect(runs[0]!.result()).rejects.toThrow(HeddleError);
  await expect(runs[0]!.result()).rejects.toMatchObject({
    code: "turn_failed",
    message: expect.stringMatching(/no such model/),
  });
  await expect(runs[1]!.result()).rejects.toMatchObject({ code: "thread_not_found" });
});

test("the model is told of bad arguments and of what a tool throws", async () => {
  const { heddle } = await localSite({ script: (r) => relay(r, call("work", { n: "x" }), call("work", { n: 1 })) });
  const run = heddle.start(
    withTool("w", () => Promise.reject(new Error("out of ink"))),
    "go",
  );
  expect(await run.result()).toMatch(/not valid: n: .*\|The tool failed: out of ink/);
});

test.each([
  ["throws an object", () => Promise.reject({ status: 404 }), '{"status":404}'],
  ["throws an object with no prototype", () => Promise.reject(Object.create(null)), "{}"],
  ["throws nothing", () => Promise.reject(), "undefined"],
  ["returns what JSON cannot hold", () => 1n, "BigInt"],
  ["returns more than a message can hold", () => "x".repeat(65 * 2 ** 20), "at most 67108864 bytes"],
])("a tool that %s fails only its own call, with a readable message", async (_, work, message) => {
  const { heddle } = await remoteSite({ script: (r) => relay(r, call("work", { n: 1 })) });
  const told = await heddle.start(withTool("w", work), "go").result();
  expect(told).toMatch(/^The tool failed: /);
  expect(told).toContain(message);
});

test("an approval is declined unless the callback accepts it", async () => {
  const script = (request) =>
    relay(request, shell(`touch ${lastUserText(request)}`, { sandbox_permissions: "require_escalated" }));
  const { heddle, cwd } = await localSite({ script });
  const callbacks = {
    none: undefined,
    throws: () => Promise.reject(new Error("no")),
    accepts: ({ params }) => (params.command.includes("touch accepts") ? "accept" : "decline"),
  };
  for (const [name, approve] of Object.entries(callbacks)) await heddle.start(plain, name, { approve, cwd }).result();
  expect(Object.keys(callbacks).filter((name) => existsSync(join(cwd, name)))).toEqual(["accepts"]);
});

test("a reader that falls behind is told how many events it lost, and the result is whole", async () => {
  const pieces = Array.from({ length: 1500 }, () => "x".repeat(1000));
  const { heddle } = await localSite({ script: () => [say(...pieces)] });
  const [slow, prompt] = [heddle.start(plain, "a"), heddle.start(plain, "b")];
  const all = await eventsOf(prompt);
  expect(await slow.result()).toBe(pieces.join(""));
  const [gap, ...kept] = await eventsOf(slow);
  expect(gap).toEqual({ method: "heddle/events/dropped", params: { count: all.length - kept.length } });
  expect(JSON.stringify(kept).length).toBeLessThanOrEqual(MAX_UNREAD_CHARACTERS + kept.length + 1);
});

test("runs that share a signal add one listener to it, and leave no thread loaded", async () => {
  const { heddle } = await localSite({ top: "thread_unload_delay_secs = 0", record: false });
  const { signal } = new AbortController();
  const texts = Array.from({ length: 600 }, (_, index) => String(index));
  const answers = await Promise.all(texts.map((text) => heddle.start(plain, text, { signal }).result()));
  expect(answers).toEqual(texts.map((text) => `re:${text}`));
  expect(getEventListeners(signal, "abort")).toHaveLength(1);
  await expect.poll(async () => (await heddle.request("thread/loaded/list", {})).data, { timeout: 30_000 }).toEqual([]);
});

test("ThreadManager runs a thread with no protocol between", async () => {
  const { home, cwd } = await makeSite();
  const threads = await ThreadManager.open({ home, cwd });
  const turn = await (await threads.start()).run("a").finally(() => threads.shutdown());
  expect(turn.items).toMatchObject([{ text: "re:a" }]);
});
