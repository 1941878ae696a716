import { createInspector } from "@statelyai/inspect";
import { expect, test } from "vitest";
import { createMachine } from "xstate";
import { RowLog } from "../../actors/inspection/row-log.ts";
import { inspectWithStately } from "../../src/index.ts";
import { mergeFleets } from "../../src/protocol/inspection.ts";
import { barriers } from "../support/barriers.ts";
import { makeSite } from "../support/site.ts";
import { eventually } from "./support.ts";

const ID = "01900000-0000-7000-8000-000000000001";
const START_UP = ["Configuring", "Creating", "AwaitingFirstEvent", "Registered.Idle"];

async function held(options = {}) {
  const site = await makeSite();
  const worker = barriers(site.home);
  const threads = site.embed({ workerFiles: worker.workerFiles, ...options });
  return { worker, threads, client: await threads.connect() };
}

const sessionsOf = async (client, threadId: string) =>
  (await client.call("heddle/inspect/timeline", { threadId })).sessions;

const statesOf = ({ transitions }) => transitions.map(({ state }) => state);

/** Follows the stream from `cursor` until an update is as wanted. */
async function watchUntil(client, isWanted: (update) => unknown, cursor = null) {
  const update = await client.call("heddle/inspect/watch", { cursor });
  return isWanted(update) ? update : watchUntil(client, isWanted, update.cursor);
}

test("a watcher that comes late still gets the start-up, and is told how much has been forgotten since", async () => {
  const client = await (await makeSite()).launch();
  const threadId = await client.start();
  for (let turn = 0; turn < 40; turn++) await client.turn(threadId);

  const [session] = await sessionsOf(client, threadId);
  expect(statesOf(session).slice(0, 4)).toEqual(START_UP);
  expect(session.transitions).toHaveLength(48);
  // The first turn also waits for the model's profile.
  expect(session.gap).toEqual({ index: 4, length: 4 + 1 + 40 * 2 - 48 });
  expect(session.transitions.slice(-2)).toMatchObject([
    { event: "turn.start", state: "Registered.Running.Sampling" },
    { state: "Registered.Idle" },
  ]);
});

test("a start that is stuck shows where, and can be found after it has failed", async () => {
  const { worker, threads, client } = await held();
  const reached = worker.hold("create");
  const starting = threads.start({}, { reservedId: ID });
  const { release } = await reached;
  const stuck = await watchUntil(client, ({ fleet }) => fleet.states.Creating);
  expect(stuck.fleet.waiting).toMatchObject([{ threadId: ID, state: "Creating" }]);

  release("throw");
  await expect(starting).rejects.toThrow("create broke");
  const { fleet } = await watchUntil(client, ({ removed }) => removed.includes(ID), stuck.cursor);
  expect(fleet.failures).toMatchObject([{ threadId: ID, outcome: "failedStart", reason: /create broke/ }]);
  expect((await sessionsOf(client, ID)).map(statesOf)).toEqual([["Configuring", "Creating", "Failed"]]);
});

test("the loser of a race for one id has a timeline of its own beside the winner's", async () => {
  const { worker, threads, client } = await held({ newId: () => ID });
  const arrivals = [worker.hold("create"), worker.hold("create")];
  const [first, second] = [threads.start(), threads.start()];
  const [loser, winner] = await Promise.all(arrivals);
  winner!.release();
  await second;
  loser!.release();
  await expect(first).rejects.toThrow("already running");

  const { fleet, agents } = await client.call("heddle/inspect/watch");
  expect(agents).toMatchObject([{ threadId: ID, state: "Registered.Idle" }]);
  const sessions = await sessionsOf(client, ID);
  expect(fleet.failures).toMatchObject([{ id: sessions[0].id, outcome: "duplicate" }]);
  expect(sessions.map(statesOf)).toEqual([[...START_UP.slice(0, 3), "ShuttingDown", "Stopped"], START_UP]);
});

test("a watcher that falls behind holds up no turn, and then gets each agent once, as it is now", async () => {
  const threads = (await makeSite()).embed();
  const [slow, quick] = [await threads.connect(), await threads.connect()];
  const [busy, quiet] = [await quick.start(), await quick.start()];
  const { cursor, reset } = await slow.call("heddle/inspect/watch");
  expect(reset).toBe(true);

  const turnId = await quick.begin(busy, "hold");
  await watchUntil(quick, ({ fleet }) => fleet.waiting.length);
  await quick.call("turn/interrupt", { threadId: busy, turnId });
  for (let turn = 0; turn < 20; turn++) await quick.turn(busy);
  const { tokens } = (await quick.call("heddle/tree/read", { threadId: busy })).agents[0];
  await watchUntil(quick, ({ agents }) => agents.some((agent) => agent.tokens === tokens));

  const update = await slow.call("heddle/inspect/watch", { cursor });
  expect(update).toMatchObject({ reset: false, agents: [{ threadId: busy, state: "Registered.Idle", tokens }] });
  expect(JSON.stringify(update)).not.toContain(quiet);
  expect((await slow.call("heddle/inspect/watch", { cursor: "of another server" })).reset).toBe(true);
});

test("a lost worker shows as a restart, and its session as a failure", async () => {
  const { worker, client } = await held();
  const threadId = await client.start();
  worker.inflict(threadId, "exit");
  const { fleet } = await watchUntil(client, ({ fleet }) => fleet.workers[0].restarts === 1);
  expect(fleet.failures).toMatchObject([{ threadId, outcome: "failed" }]);
});

test("ten thousand rows arrive in bounded updates, each once", () => {
  const log = new RowLog();
  log.replaceWith(new Map(Array.from({ length: 10_000 }, (_, id) => [`${id}`, { threadId: `${id}` } as never])));
  const pages: string[][] = [];
  for (let cursor: string | null = null; log.hasChangesSince(cursor); ) {
    const update = log.read(cursor);
    pages.push(update.agents.map(({ threadId }) => threadId));
    cursor = update.cursor;
  }
  expect(pages.map(({ length }) => length)).toEqual([2000, 2000, 2000, 2000, 2000]);
  expect(new Set(pages.flat()).size).toBe(10_000);
});

test("neither a long queue nor the leads that wait for it hide the agent that is stuck", () => {
  const rows = (leaf: string, since: number, length: number) =>
    Array.from({ length }, () => ({ state: `Registered.Running.${leaf}`, since }));
  const waiting = [...rows("AwaitingAgents", 1, 100), ...rows("Queued", 2, 100), ...rows("AwaitingApproval", 3, 1)];
  const fleet = mergeFleets([{ waiting, states: {}, nodes: [], workers: [], failures: [] } as never]);
  expect(fleet.waiting.map(({ since }) => since)).toEqual([2, 2, 2, 2, 2, 3, 1, 1, 1, 1, 1]);
});

test("Stately's inspector gets a definition that XState can build, and each transition once", async () => {
  const client = await (await makeSite()).launch();
  const [threadId, ignored] = [await client.start(), await client.start()];
  const events: any[] = [];
  const { adapter } = createInspector({ send: (event) => events.push(event) });
  const stop = new AbortController();
  const filter = (agent) => agent.threadId !== ignored;
  const relaying = inspectWithStately(client, adapter, { signal: stop.signal, filter });
  const snapshots = () => events.filter(({ type }) => type === "@xstate.snapshot").map(({ snapshot }) => snapshot);

  await eventually(snapshots).toHaveLength(4);
  await client.turn(threadId);
  await client.call("thread/archive", { threadId });
  await eventually(() => snapshots().at(-1)).toMatchObject({ status: "done", value: "Stopped" });
  stop.abort();
  await relaying;

  const actors = events.filter(({ type }) => type === "@xstate.actor");
  expect(actors).toEqual([events[0]]);
  const machine = createMachine(JSON.parse(actors[0].definition));
  expect(snapshots().map(({ value }) => machine.resolveState({ value }).value)).toEqual([
    ...START_UP.slice(0, 3),
    { Registered: "Idle" },
    { Registered: { Running: "Preparing" } },
    { Registered: { Running: "Sampling" } },
    { Registered: "Idle" },
    "ShuttingDown",
    "Stopped",
  ]);
  expect(machine.getStateNodeById("session.Registered.Idle").on["turn.start"]![0]!.target![0]!.key).toBe("Running");
});
