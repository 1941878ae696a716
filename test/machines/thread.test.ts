import { expect, test } from "vitest";
import { threadMachine } from "../../machines/thread.ts";
import { drive } from "./support.ts";

const DELAY_MS = 60_000;
const options = { closes: true };

function creating() {
  const is = { inUse: true, ephemeral: false, lost: false, parentOfRunning: false };
  const thread = drive(threadMachine, {
    steps: ["create", "commit", "discard", "detach", "revive", "stopSession", "release"],
    actions: ["publish", "queueExpiry", "reportBug"],
    facts: {
      isInUse: () => is.inUse,
      isEphemeral: () => is.ephemeral,
      hasLostSession: () => is.lost,
      hasRunningDescendants: () => is.parentOfRunning,
      unloadDelayMs: () => DELAY_MS,
    },
  });
  const setInUse = (inUse: boolean) => {
    is.inUse = inUse;
    thread.send("use.changed");
  };
  return { ...thread, is, setInUse };
}

async function live() {
  const thread = creating();
  await thread.finish("create");
  thread.send("published");
  await thread.finish("commit");
  thread.calls.length = 0;
  return thread;
}

async function detached() {
  const thread = await live();
  thread.send("detach");
  await thread.finish("detach");
  thread.calls.length = 0;
  return thread;
}

test("nothing is committed before the thread is published, and it is not live before the commit", async () => {
  const thread = creating();
  await thread.finish("create");
  expect([thread.state(), thread.calls]).toEqual(["Publishing", ["create", "publish"]]);
  thread.send("published");
  expect(thread.state()).toBe("Committing");
  await thread.finish("commit");
  expect(thread.state()).toBe("Live.InUse");
});

test.each([
  ["its handshake", ["create"]],
  ["its publication", ["create", "publish"]],
  ["its commit", ["create", "publish", "commit"]],
])("a thread that fails at %s is discarded, with the reason", async (_, reached) => {
  const [thread, error] = [creating(), new Error("no")];
  await (reached.length === 1 ? thread.fail("create", error) : thread.finish("create"));
  thread.send(reached.length === 2 ? "refused" : "published", { error });
  if (reached.length === 3) await thread.fail("commit", error);
  await thread.finish("discard");
  expect([thread.state(), thread.calls, thread.args.discard]).toEqual(["Unloaded", [...reached, "discard"], [error]]);
});

test("an unused thread expires after the delay, which any use starts again", async () => {
  const thread = await live();
  thread.setInUse(false);
  thread.wait(DELAY_MS - 1);
  thread.setInUse(true);
  thread.setInUse(false);
  thread.wait(DELAY_MS - 1);
  expect(thread.calls).toEqual([]);
  thread.wait(1);
  expect(thread.calls).toEqual(["queueExpiry"]);
  thread.send("expire", { options });
  await thread.finish("release", true);
  expect([thread.state(), thread.args.release]).toEqual(["Unloaded", [options]]);
});

test.each(Object.entries({ live, detached }))(
  "a %s thread declines an expiry that waited behind a new use",
  async (_, reach) => {
    const thread = await reach();
    thread.setInUse(false);
    thread.setInUse(true);
    thread.send("expire", { options });
    expect(thread.calls).not.toContain("release");
  },
);

test("a thread whose session turns out to be busy stays, and its delay starts again", async () => {
  const thread = await live();
  thread.setInUse(false);
  thread.send("expire", { options });
  await thread.finish("release", false);
  thread.wait(DELAY_MS);
  expect([thread.state(), thread.calls]).toEqual(["Live.Unused", ["release", "queueExpiry"]]);
});

test.each(["finish", "fail"] as const)(
  "a thread whose last watcher leaves during a revival expires, if that should %s",
  async (outcome) => {
    const thread = await detached();
    thread.send("revive");
    thread.setInUse(false);
    await thread[outcome]("revive");
    thread.wait(DELAY_MS);
    expect(thread.calls).toEqual(["revive", "queueExpiry"]);
  },
);

test("a session that ends during the commit is noticed once the thread is live", async () => {
  const thread = creating();
  await thread.finish("create");
  thread.send("published");
  thread.is.lost = true;
  thread.send("session.ended");
  await thread.finish("commit");
  expect(thread.state()).toBe("Detaching");
});

test.each([
  [false, "Detached"],
  [true, "Unloading"],
])("a thread outlives its session unless it is ephemeral (%s)", async (ephemeral, state) => {
  const thread = await live();
  Object.assign(thread.is, { ephemeral, lost: true });
  thread.send("session.ended");
  await thread.finish("detach");
  expect(thread.state()).toBe(state);
});

test("an eviction is declined while subagents run, and the idle timer is left as it was", async () => {
  const thread = await live();
  thread.is.parentOfRunning = true;
  thread.send("evict", { options });
  expect(thread.state()).toBe("Live.InUse");
  thread.is.parentOfRunning = false;
  thread.setInUse(false);
  thread.wait(DELAY_MS);
  expect(thread.calls).toEqual(["queueExpiry"]);
  thread.send("evict", { options });
  expect(thread.state()).toBe("Unloading");
});

test("a stopped thread is never revived and never expires, but can be unloaded", async () => {
  const thread = await live();
  thread.send("stop");
  await thread.finish("stopSession");
  thread.setInUse(false);
  thread.send("revive");
  thread.wait(DELAY_MS);
  thread.send("unload", { options });
  expect(thread.calls).toEqual(["stopSession", "release"]);
});

test("a bug while a thread is detached or unloaded is reported, and the thread still goes", async () => {
  const thread = await live();
  thread.send("detach");
  await thread.fail("detach");
  await thread.fail("release");
  expect([thread.state(), thread.calls]).toEqual(["Unloaded", ["detach", "reportBug", "release", "reportBug"]]);
});
