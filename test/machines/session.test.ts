import { expect, test } from "vitest";
import { sessionMachine } from "../../machines/session.ts";
import { drive } from "./support.ts";

const DONE = { type: "done" };
const GO_ON = { type: "goOn" };
const failure = (fields = {}, codexErrorInfo = "other") => ({
  type: "failed",
  error: { message: "no", codexErrorInfo },
  ...fields,
});
const OVERFLOW = failure({}, "contextWindowExceeded");
const CALL = { name: "tool" };

/** A registered session. Its effects are also those of its turn, and `is` holds the answers to its guards. */
async function session(answers = {}) {
  const is = { isPrepared: true, canCompact: true, canHibernate: true, ...answers };
  const guards =
    "needsSlot isPrepared isOverTokenLimit canCompact canAmend hasNewInput hasFinalChecks hasWakingMail canHibernate";
  const callsMade: object[] = [];
  const driven = drive(sessionMachine, {
    steps: ["configure", "create", "close", "acquireSlot", "prepare", "compact", "sample", "finish", "runCall"],
    actions: [
      "announce",
      "countAsIdle",
      "hibernate",
      "begin",
      "end",
      "releaseSlot",
      "settleTokens",
      "amend",
      "noteRetry",
      "recordOutput",
    ],
    facts: {
      ...Object.fromEntries(guards.split(" ").map((name) => [name, () => is[name] ?? false])),
      retryLimits: () => ({ maxSilentRetries: 1, maxRetries: 1, rateLimitPatienceMs: 0, ...(answers as any).limits }),
      limits: () => (answers as any).limits ?? {},
      callsMade,
    },
    input: (effects) => ({ effects: { ...effects, newTurn: () => effects }, unfinished: null }),
  });
  await driven.finish("configure");
  await driven.finish("create");
  driven.send("registered");
  return {
    ...driven,
    is: is as Record<string, unknown>,
    step: () => driven.state().split(".").at(-1),
    start: (goal = "answer") => driven.send("turn.start", { plan: { goal, outputSchema: null } }),
    makeCall() {
      callsMade.push(CALL);
      driven.send("call.made");
    },
    count: (name: string) => driven.calls.filter((each) => each === name).length,
  };
}

test("a turn samples, runs its calls, samples again and ends once", async () => {
  const { start, makeCall, finish, step, args, count } = await session();
  start();
  makeCall();
  await finish("sample", GO_ON);
  expect(step()).toBe("RunningTools");
  await finish("runCall", { call: CALL, output: "out" });
  expect([step(), args.recordOutput![0].output]).toEqual(["Sampling", "out"]);
  await finish("sample", DONE);
  expect([step(), args.end, count("end")]).toEqual(["Idle", [{ status: "completed" }], 1]);
  expect(args.runCall![2].aborted).toBe(false);
});

test("an interrupt aborts the stream and the calls before the turn's end is recorded, and their results are ignored", async () => {
  const { start, makeCall, send, finish, step, args, calls, count } = await session();
  start();
  makeCall();
  for (const signal of [args.sample![0], args.runCall![2]])
    signal.addEventListener("abort", () => calls.push("aborted"));
  send("turn.interrupt");
  expect(calls.filter((name) => name === "aborted" || name === "end")).toEqual(["aborted", "aborted", "end"]);
  await finish("runCall", { call: CALL, output: "late" });
  await finish("sample", DONE);
  expect([step(), args.end, count("end"), count("recordOutput")]).toEqual(["Idle", [{ status: "interrupted" }], 1, 0]);
});

test("a call that the user cancels is recorded, and interrupts the turn", async () => {
  const { start, makeCall, finish, args, count } = await session();
  start();
  makeCall();
  await finish("runCall", { call: CALL, output: "declined", interruptsTurn: true });
  expect([count("recordOutput"), args.end]).toEqual([1, [{ status: "interrupted" }]]);
});

test("a shutdown cuts the turn short, and then closes the session", async () => {
  const { start, send, finish, state, args } = await session();
  start();
  send("shutdown");
  expect([state(), args.end]).toEqual(["ShuttingDown", [{ status: "cutShort" }]]);
  await finish("close");
  expect(state()).toBe("Stopped");
});

test("a bug in a step ends the session and aborts its calls", async () => {
  const { start, makeCall, fail, state, args } = await session();
  start();
  makeCall();
  await fail("sample");
  expect([state(), args.runCall![2].aborted]).toEqual(["Failed", true]);
});

test("silent and announced retries both pass through Retrying, until both are used up", async () => {
  const { start, finish, step, wait, args } = await session();
  start();
  const announced: boolean[] = [];
  for (let attempt = 0; attempt < 3; attempt++) {
    await finish("sample", failure({ retryable: true, silent: true }));
    expect(step()).toBe("Retrying");
    announced.push(args.noteRetry![2]);
    wait(args.noteRetry![1] + 1);
  }
  await finish("sample", failure({ retryable: true, silent: true }));
  expect([announced, args.end![0].status]).toEqual([[false, true, false], "failed"]);
});

test("a rate limit is waited out as long as it asks, without a slot, and past the count of retries", async () => {
  const { start, finish, step, wait, count } = await session({
    needsSlot: true,
    limits: { maxRetries: 0, rateLimitPatienceMs: 5000 },
  });
  start();
  await finish("acquireSlot");
  await finish("sample", failure({ rateLimited: true, retryAfterMs: 9000 }));
  wait(8999);
  expect([step(), count("releaseSlot")]).toEqual(["Retrying", 1]);
  wait(1);
  expect(step()).toBe("Queued");
});

test("a turn gives up its slot while all its calls wait on others, and when it is interrupted in the queue", async () => {
  const { start, makeCall, finish, send, step, args, count } = await session({ needsSlot: true });
  start();
  await finish("acquireSlot");
  makeCall();
  await finish("sample", GO_ON);
  args.runCall![1]("agents");
  expect([step(), count("releaseSlot")]).toEqual(["AwaitingAgents", 1]);
  await finish("runCall", { call: CALL, output: "" });
  expect(step()).toBe("Queued");
  send("turn.interrupt");
  expect(count("releaseSlot")).toBe(2);
});

test("an overflow is first amended, then compacted, and fails the turn when three compactions have not helped", async () => {
  const { start, finish, step, is, args, count } = await session({ canAmend: true });
  start();
  await finish("sample", OVERFLOW);
  expect([step(), count("amend")]).toEqual(["Sampling", 1]);
  is.canAmend = false;
  for (let attempt = 0; attempt < 3; attempt++) {
    await finish("sample", OVERFLOW);
    expect([step(), args.compact![0]]).toEqual(["Compacting", true]);
    await finish("compact", DONE);
  }
  await finish("sample", OVERFLOW);
  expect(args.end![0].status).toBe("failed");
});

test("a turn that was asked only to compact does not sample, unless input came meanwhile", async () => {
  const { start, finish, step, is } = await session();
  start("compact");
  await finish("compact", DONE);
  expect(step()).toBe("Idle");
  start("compact");
  is.hasNewInput = true;
  await finish("compact", DONE);
  expect(step()).toBe("Sampling");
});

test("only an idle session counts against the memory budget, or hibernates", async () => {
  const { start, send, finish, step, args } = await session();
  expect(args.countAsIdle).toEqual([true]);
  start();
  send("hibernate");
  send("touched");
  expect([step(), args.countAsIdle]).toEqual(["Sampling", [false]]);
  await finish("sample", DONE);
  expect(args.countAsIdle).toEqual([true]);
  send("hibernate");
  expect([step(), args.countAsIdle]).toEqual(["Hibernated", [false]]);
});

test("a turn's time starts at its first request, not in the queue, and ends with the turn", async () => {
  const { start, finish, wait, step, args, count } = await session({ needsSlot: true, limits: { timeoutMs: 1000 } });
  start();
  wait(5000);
  await finish("acquireSlot");
  wait(999);
  await finish("sample", DONE);
  start();
  await finish("acquireSlot");
  wait(999);
  expect([step(), count("end")]).toEqual(["Sampling", 1]);
  wait(1);
  expect(args.end![0].error.message).toMatch(/timeout of 1 s/);
});
