import { expect, test } from "vitest";
import { ChartRunner } from "../../actors/thread/chart-runner.ts";

const STEPS = ["create", "publish", "commit", "discard", "detach", "revive", "stopSession", "release"];
const ACTIONS = ["expireLater", "expireSoon", "cancelExpiry", "keepFailure", "reportBug"];

/** A thread whose steps wait until the test ends them. */
function creating() {
  const facts = { isInUse: true, isEphemeral: false, hasRunningDescendants: false, session: "none" };
  const calls: string[] = [];
  const details: Record<string, unknown> = {};
  let step: PromiseWithResolvers<void>;
  const recorded = (name: string) => (detail) => {
    calls.push(name);
    details[name] = detail;
    if (!STEPS.includes(name)) return undefined;
    step = Promise.withResolvers();
    return step.promise;
  };
  const effects = Object.fromEntries([...STEPS, ...ACTIONS].map((name) => [name, recorded(name)]));
  const chart = new ChartRunner({ ...effects, facts: () => facts } as never);
  void chart.start();
  return {
    chart,
    details,
    state: () => chart.timeline.current.state,
    /** The effects that have run since this was last asked. */
    calls: () => calls.splice(0),
    send(type, changed = {}) {
      Object.assign(facts, changed);
      chart.send(type);
    },
    async finish(changed = {}) {
      Object.assign(facts, changed);
      step.resolve();
      await new Promise(setImmediate);
    },
    async fail(error: unknown = new Error("broken")) {
      step.reject(error);
      await new Promise(setImmediate);
    },
  };
}

async function live(facts = {}) {
  const thread = creating();
  await thread.finish();
  await thread.finish();
  await thread.finish({ session: "running", ...facts });
  thread.calls();
  return thread;
}

async function detached() {
  const thread = await live();
  thread.send("detach");
  await thread.finish({ session: "none" });
  thread.calls();
  return thread;
}

test.each([
  ["handshake", ["create"]],
  ["publication", ["create", "publish"]],
  ["commit", ["create", "publish", "commit"]],
])("a thread whose %s fails takes no later step, and is discarded with the reason", async (_, reached) => {
  const [thread, error] = [creating(), new Error("no")];
  for (const _step of reached.slice(1)) await thread.finish();
  await thread.fail(error);
  await thread.finish();
  expect(thread.calls()).toEqual([...reached, "keepFailure", "discard"]);
  expect([thread.state(), thread.details.discard]).toEqual(["Unloaded", error]);
});

test("the idle timer runs exactly while the thread is unused", async () => {
  const thread = await live();
  for (const isInUse of [false, false, true, false]) thread.send("use.changed", { isInUse });
  expect(thread.calls()).toEqual(["expireLater", "cancelExpiry", "expireLater"]);
  thread.send("expire");
  await thread.finish({ session: "none" });
  expect(thread.state()).toBe("Unloaded");
});

test.each(Object.entries({ live, detached }))(
  "a %s thread declines an expiry that waited behind a new use",
  async (_, reach) => {
    const thread = await reach();
    thread.send("use.changed", { isInUse: false });
    thread.send("use.changed", { isInUse: true });
    thread.send("expire");
    expect(thread.calls()).not.toContain("release");
  },
);

test("a thread whose session turns out to be busy stays, and its timer starts again", async () => {
  const thread = await live({ isInUse: false });
  thread.send("expire");
  await thread.finish();
  expect([thread.state(), thread.calls()]).toEqual(["Live.Unused", ["cancelExpiry", "release", "expireLater"]]);
});

test("a thread whose last watcher leaves during a revival expires, whether or not the revival works", async () => {
  const [revived, failed] = [await detached(), await detached()];
  for (const thread of [revived, failed]) {
    thread.send("revive");
    thread.send("use.changed", { isInUse: false });
  }
  await revived.finish({ session: "running" });
  await failed.fail();
  expect([revived.calls().at(-1), failed.calls().at(-1)]).toEqual(["expireLater", "expireSoon"]);
});

test("a session that ended during the commit is noticed at once", async () => {
  expect((await live({ session: "ended" })).state()).toBe("Detaching");
});

test.each([
  [false, "Detached"],
  [true, "Unloading"],
])("a thread outlives its session unless it is ephemeral (%s)", async (isEphemeral, state) => {
  const thread = await live({ isEphemeral });
  thread.send("session.ended", { session: "ended" });
  await thread.finish({ session: "none" });
  expect(thread.state()).toBe(state);
});

test("an eviction is declined while subagents run, and otherwise takes even a watched thread", async () => {
  const thread = await live({ isEphemeral: true });
  thread.send("evict", { hasRunningDescendants: true });
  expect([thread.state(), thread.calls()]).toEqual(["Live.InUse", []]);
  thread.send("evict", { hasRunningDescendants: false });
  expect(thread.state()).toBe("Unloading");
});

test("a stopped thread is never revived and never expires, but can be unloaded", async () => {
  const thread = await live();
  thread.send("stop");
  await thread.finish({ session: "ended", isInUse: false });
  for (const type of ["use.changed", "expire", "revive", "unload"]) thread.send(type);
  expect(thread.calls()).toEqual(["stopSession", "release"]);
});

test("a bug while a thread is detached or unloaded is reported, and the thread still goes", async () => {
  const thread = await live();
  thread.send("detach");
  await thread.fail();
  thread.send("unload");
  await thread.fail();
  expect([thread.state(), thread.calls().filter((call) => call === "reportBug").length]).toEqual(["Unloaded", 2]);
});

test("commands that come during a step wait for it, and are then taken one at a time", async () => {
  const thread = await live();
  thread.send("session.ended", { session: "ended" });
  const commands = Promise.all([thread.chart.command("revive"), thread.chart.command("stop")]);
  for (const session of ["none", "running", "ended"]) await thread.finish({ session });
  await commands;
  expect(thread.calls().filter((call) => STEPS.includes(call))).toEqual(["detach", "revive", "stopSession"]);
});
