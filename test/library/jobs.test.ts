import { describe, expect, test } from "vitest";
import * as z from "zod";
import { agent, type Run, tool } from "../../src/index.ts";
import { call, pause, say, trailingOutputs } from "../../src/testing/index.ts";
import { spawn as spawnByModel } from "../support/agents.ts";
import { forever, gate } from "../support/site.ts";
import { instructionsOf, localSite, opening, relay, remoteSite, taskOf } from "./support.ts";

const worker = agent({ instructions: "worker" });
const reply = (request) => [say(`re:${taskOf(request)}`)];
const refuse = () => Promise.reject(new Error("out of ink"));
const codeOf = (run) => run.result().catch(({ code }) => code);
const PRICED = "[heddle.prices.scripted]\ninput = 1000\noutput = 1000";

describe.each([
  ["in this process", localSite],
  ["over a socket", remoteSite],
])("%s", (_, openSite) => {
  test("a job that runs again gives stored answers, follow-ups and steps, with no model call", async () => {
    const { heddle, open, model } = await openSite({ script: reply, tables: PRICED });
    let steps = 0;
    async function program(handle) {
      const job = await handle.job("j");
      const runs = [job.spawn(worker, "a"), job.spawn(worker, "a"), job.spawn(worker, "b", { key: "b" })];
      runs.push(runs[2].followUp("c"), runs[2].followUp("d"));
      const answers = await Promise.all(runs.map((run) => run.result()));
      const stepped = await Promise.all([1, 2].map(() => job.step("s", () => ({ n: ++steps, at: new Date(0) }))));
      const threads = await Promise.all(runs.map(async (run) => (await run.thread()).id));
      const usages = await Promise.all([job, ...runs].map((each) => each.usage()));
      return { answers, stepped, threads, usages, nothing: await job.step("void", () => void steps++) };
    }
    const first = await program(heddle);
    expect(first.answers).toEqual(["re:a", "re:a", "re:b", "re:c", "re:d"]);
    expect(first.stepped[1]).toEqual({ n: 1, at: "1970-01-01T00:00:00.000Z" });
    expect(new Set(first.threads).size).toBe(3);
    const [total, ...parts] = first.usages;
    expect(total.costUsd).toBeGreaterThan(0);
    expect(parts.reduce((sum, { costUsd }) => sum + costUsd, 0)).toBeCloseTo(total.costUsd);
    await heddle.close();
    const later = await open();
    expect(await program(later)).toEqual(first);
    expect([model.requests.length, steps]).toEqual([5, 2]);
    const { data } = await later.request("heddle/job/list", {});
    expect(data).toMatchObject([{ name: "j", tasks: { completed: 5, open: 0 }, steps: 2 }]);
  });

  test("a cut agent is carried on in its own thread, with the tools of the new process", async () => {
    const asked = gate();
    const held = gate();
    const { heddle, open } = await openSite({
      script: (request) => opening(asked, [pause(held.opened), ...relay(request, call("look", {}))]),
    });
    const scout = (seen) =>
      agent({
        instructions: "scout",
        tools: { look: tool({ description: "", input: z.object({}), run: () => seen }) },
      });
    const cut = (await heddle.job("j")).spawn(scout("first"), "a");
    const [{ id }] = await Promise.all([cut.thread(), asked.opened]);
    await heddle.close();
    held.open();
    const again = (await (await open()).job("j")).spawn(scout("second"), "a");
    expect([await again.result(), (await again.thread()).id]).toEqual(["second", id]);
  });

  test("a job that is opened again straight after it was closed still hears its agents", async () => {
    const { heddle } = await openSite({ script: reply });
    for (const task of ["a", "b", "c"]) {
      await using job = await heddle.job("j");
      expect(await job.spawn(worker, task).result()).toBe(`re:${task}`);
    }
  });

  test("a second process is refused while the first has the job, and gets it afterwards", async () => {
    const { heddle, open } = await openSite();
    const [job, other] = [await heddle.job("j"), await open()];
    await job.step("s", () => "first");
    await expect(other.job("j")).rejects.toMatchObject({ code: "already_running" });
    await job.close();
    expect(() => job.spawn(worker, "a")).toThrow(/has been closed/);
    expect(await (await other.job("j")).step("s", () => "second")).toBe("first");
  });
});

test("a key is refused for another task, definition or folder, and two runs of one key share an agent", async () => {
  const { heddle, model, home } = await localSite({ script: reply });
  const job = await heddle.job("j", { cwd: "." });
  const twins = [1, 2].map(() => job.spawn(worker, "a", { key: "k" }).result());
  expect([await Promise.all(twins), model.requests.length]).toEqual([["re:a", "re:a"], 1]);
  expect(await job.spawn(worker, "a", { key: "k", maxSteps: 3, retries: 1 }).result()).toBe("re:a");
  const others = [job.spawn(worker, "b", { key: "k" }), job.spawn(agent({ instructions: "other" }), "a", { key: "k" })];
  for (const run of others) await expect(run.result()).rejects.toThrow(/key "k" was used for another task/);
  const moved = await heddle.job("j", { cwd: `${home}/..` });
  await expect(moved.spawn(worker, "a", { key: "k" }).result()).rejects.toThrow(/another task/);
  expect(model.requests).toHaveLength(1);
});

test("spawns that differ only in their context keep their own answers, in any order", async () => {
  const { heddle } = await localSite({ script: (request) => relay(request, call("who", {})) });
  const who = tool({ description: "", input: z.object({}), run: (_, { context }: any) => context.user });
  for (const users of [
    ["ann", "bo"],
    ["bo", "ann"],
  ]) {
    const job = await heddle.job("j");
    const runs = users.map((user) =>
      job.spawn(agent({ instructions: "", tools: { who } }), "a", { context: { user } }),
    );
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(users);
  }
});

test("retries ask the same agent again, and the next run of the program asks a new one", async () => {
  const { heddle, model } = await localSite({ script: refuse });
  const job = await heddle.job("j");
  const failed = job.spawn(worker, "a", { key: "k", retries: 2 });
  await expect(failed.result()).rejects.toThrow(/out of ink/);
  expect(new Set(model.requests.map(({ headers }) => headers["thread-id"])).size).toBe(1);
  expect((await heddle.request("thread/turns/list", { threadId: (await failed.thread()).id })).data).toHaveLength(3);
  expect(JSON.stringify(model.requests)).toMatch(/last attempt failed: [^"]*out of ink/);
  model.script = reply;
  const again = job.spawn(worker, "a", { key: "k" });
  expect(await again.result()).toBe("re:a");
  expect((await again.thread()).id).not.toBe((await failed.thread()).id);
});

test("an answer that a check refuses uses a retry, and is not served as stored", async () => {
  let count = 0;
  const { heddle } = await localSite({ script: () => [say(String(++count))] });
  const picky = agent({ instructions: "picky", checkOutput: (answer) => answer === "3" });
  const job = await heddle.job("j");
  expect(await codeOf(job.spawn(picky, "a", { key: "k", retries: 1 }))).toBe("check_failed");
  for (const _ of [1, 2]) expect([await job.spawn(picky, "a", { key: "k" }).result(), count]).toEqual(["3", 3]);
});

test("a job outgrows max_total and max_threads, runs maxRunning at once, and still limits what a model spawns", async () => {
  let [running, most] = [0, 0];
  const { heddle, model } = await localSite({
    record: false,
    tables: "[agents]\nmax_threads = 1\n[heddle.agents]\nmax_total = 1",
    async script(request) {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
      return reply(request);
    },
  });
  const job = await heddle.job("j", { maxRunning: 4 });
  const tasks = Array.from({ length: 300 }, (_, index) => String(index));
  expect(await Promise.all(tasks.map((task) => job.spawn(worker, task).result()))).toEqual(
    tasks.map((task) => `re:${task}`),
  );
  expect(most).toBeLessThanOrEqual(4);
  await expect
    .poll(async () => (await heddle.request("thread/loaded/list", {})).data, { timeout: 30_000 })
    .toEqual([job.threadId]);
  model.script = (request) =>
    taskOf(request) === "task a" ? [say("")] : relay(request, spawnByModel("a"), spawnByModel("b"));
  expect(await job.spawn(worker, "delegate").result()).toMatch(/\/a".*\|.*max_total is 1/);
});

test("a job's signal stops its agents, and those that wait for their turn never start", async () => {
  const asked = gate();
  const { heddle } = await localSite({ script: () => opening(asked, [pause(forever)]) });
  const controller = new AbortController();
  const job = await heddle.job("j", { maxRunning: 1, signal: controller.signal });
  const runs = Array.from({ length: 40 }, () => job.spawn(worker, "a"));
  await asked.opened;
  controller.abort();
  expect(new Set(await Promise.all(runs.map(codeOf)))).toEqual(new Set(["turn_interrupted"]));
  const [{ tasks }] = (await heddle.request("heddle/job/list", {})).data;
  expect(tasks!.open).toBe(0);
  expect(tasks!.interrupted).toBeLessThan(3);
});

test("agents whose tools wait for other agents of the job do not hold them up", async () => {
  const { heddle } = await localSite({
    script: (request) => (instructionsOf(request) === "worker" ? reply(request) : relay(request, call("ask", {}))),
  });
  const job = await heddle.job("j", { maxRunning: 1 });
  const ask = tool({ description: "", input: z.object({}), run: () => job.spawn(worker, "a").result() });
  const runs = [1, 2, 3, 4].map(() => job.spawn(agent({ instructions: "asker", tools: { ask } }), "go"));
  expect(await Promise.all(runs.map((run) => run.result()))).toEqual(Array(4).fill("re:a"));
});

test("maxSteps, timeoutMs and maxCostUsd fail a run as limit_reached", async () => {
  const { heddle, model } = await localSite({
    tables: PRICED,
    script: (request) => (taskOf(request) === "hang" ? [pause(forever)] : [call("update_plan", { plan: [] })]),
  });
  const job = await heddle.job("j");
  expect([await codeOf(job.spawn(worker, "loop", { maxSteps: 2 })), model.requests.length]).toEqual([
    "limit_reached",
    2,
  ]);
  expect(await codeOf(heddle.start(worker, "loop", { maxSteps: 1 }))).toBe("limit_reached");
  expect(await codeOf(job.spawn(worker, "hang", { timeoutMs: 50 }))).toBe("limit_reached");
  expect(await codeOf(heddle.start(worker, "hang", { timeoutMs: 50 }))).toBe("limit_reached");
  const capped = await heddle.job("capped", { maxCostUsd: 3 });
  expect(await codeOf(capped.spawn(worker, "loop"))).toBe("limit_reached");
  expect((await capped.usage()).costUsd).toBeLessThanOrEqual(3);
});

test("a step that throws runs again, and a deleted job starts afresh", async () => {
  const { heddle, model } = await localSite({ script: reply });
  const job = await heddle.job("j");
  await expect(job.step("s", refuse)).rejects.toThrow("out of ink");
  await expect(job.step("s", () => 1n)).rejects.toThrow(/cannot be stored as JSON/);
  expect([await job.step("s", () => 1), await job.spawn(worker, "a").result()]).toEqual([1, "re:a"]);
  const input = [{ type: "text" as const, text: "hi" }];
  await expect(heddle.request("turn/start", { threadId: job.threadId, input })).rejects.toThrow(/is a job/);
  await heddle.request("thread/delete", { threadId: job.threadId });
  const fresh = await heddle.job("j");
  expect([await fresh.step("s", () => 2), await fresh.spawn(worker, "a").result(), model.requests.length]).toEqual([
    2,
    "re:a",
    2,
  ]);
});

test("on the wire, an attempt that is asked for twice is made once, and a step keeps its first result", async () => {
  const { heddle, model } = await localSite({ script: reply });
  const { threadId } = await heddle.request("heddle/job/open", { name: "j" });
  const key = { threadId, key: "k", fingerprint: "f" };
  const run = (task_name) => heddle.request("heddle/task/run", { ...key, attempt: 1, task_name, message: "a" });
  const states = await Promise.all([run("one"), run("two")]);
  await expect.poll(async () => (await heddle.request("heddle/task/find", key)).task?.text).toBe("re:a");
  expect([...states, await run("three")].map(({ task }) => task.path)).toEqual(Array(3).fill("/root/one"));
  expect(model.requests).toHaveLength(1);
  for (const result of ["1", "2"]) await heddle.request("heddle/step/save", { threadId, key: "s", result });
  expect(await heddle.request("heddle/step/read", { threadId, key: "s" })).toEqual({ result: "1" });
});

describe("a tool's spawns", () => {
  const leadOf = (tasks, onAnswer = (_) => {}) =>
    agent({
      instructions: "lead",
      tools: {
        work: tool({
          description: "",
          input: z.object({}),
          run: (_, { spawn }) =>
            Promise.all(
              tasks.map((task) =>
                spawn(worker, task)
                  .result()
                  .finally(() => onAnswer(task)),
              ),
            ),
        }),
      },
    });

  test("are found again by the call that replaces a cut one", async () => {
    const [done, hanging] = [gate(), gate()];
    let restarted = false;
    const { heddle, open, model } = await localSite({
      script(request) {
        if (instructionsOf(request) === "lead") {
          const answer = request.input.findLast(({ output }) => output?.includes("re:"));
          return [answer ? say(answer.output) : call("work", {})];
        }
        return restarted || taskOf(request) === "a" ? reply(request) : opening(hanging, [pause(forever)]);
      },
    });
    const lead = leadOf(["a", "b"], (task) => task === "a" && done.open());
    const cut = heddle.start(lead, "go");
    await Promise.all([done.opened, hanging.opened]);
    await heddle.close();
    restarted = true;
    const [later, { id: threadId }] = [await open(), await cut.thread()];
    expect(await later.resume(lead, threadId).result()).toBe('["re:a","re:b"]');
    expect(model.requests.filter((request) => taskOf(request) === "a")).toHaveLength(1);
    expect((await later.request("heddle/tree/read", { threadId })).agents).toHaveLength(3);
  });

  test("that the tool does not wait for still give their answers", async () => {
    const { heddle } = await localSite({
      script: (request) => (instructionsOf(request) === "lead" ? relay(request, call("work", {})) : reply(request)),
    });
    const runs: Run<string>[] = [];
    const work = tool({
      description: "",
      input: z.object({}),
      run: (_, { spawn }) => runs.push(spawn(worker, "a"), spawn(worker, "b")),
    });
    await heddle.start(agent({ instructions: "lead", tools: { work } }), "go").result();
    expect(await Promise.all(runs.map((run) => run.result()))).toEqual(["re:a", "re:b"]);
  });

  test("are run afresh by a later call, since the files may have changed", async () => {
    let count = 0;
    const { heddle } = await localSite({
      script(request) {
        if (instructionsOf(request) !== "lead") return [say(String(++count))];
        return count < 2 ? [call("work", {})] : [say(String(trailingOutputs(request)[0]!.output))];
      },
    });
    expect(await heddle.start(leadOf(["a"]), "go", { maxSteps: 5 }).result()).toBe('["2"]');
  });
});
