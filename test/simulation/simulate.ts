// One seed: random requests and faults against the real machines, in a random interleaving.
import assert from "node:assert/strict";
import { uuid } from "../../src/support/uuid.ts";
import { input } from "../support/client.ts";
import { checkAlways, checkAtRest, checkStored, checkUnloaded, Ledger } from "./invariants.ts";
import { settle } from "./network.ts";
import { Process } from "./process.ts";
import { type Site, UNLOAD_DELAY_MS, World } from "./world.ts";

const STEPS = 200;
const MAX_STEPS_TO_REST = 20_000;
/** Long enough for a worker to restart, and too short for a shutdown to time out of a hang. */
const PATIENCE_MS = 4000;

/** Each breaks the manager from outside, to show that the simulation would notice. */
export const PLANTED_BUGS = {
  publication({ server }: Process) {
    const { actor } = server.system.manager;
    const send = actor.send.bind(actor);
    actor.send = (event: any) =>
      send(event.candidate ? { ...event, candidate: { ...event.candidate, isVacant: () => true } } : event);
  },
};

export async function simulate(seed: number, site: Site, plant?: (process: Process) => void) {
  const world = await new World(seed, site).open();
  const { random, network, clock } = world;
  const ledger = new Ledger();
  const threads: string[] = [];
  const unanswered = new Set<{ method: string }>();
  const lastTurns = new Map<string, string>();
  let process!: Process;
  let client!: ReturnType<Process["connect"]>;

  function connect() {
    client = process.connect();
    client.listen((message: any) => {
      ledger.heard.push(message);
      if (message.method === "turn/started") lastTurns.set(message.params.threadId, message.params.turn.id);
    });
  }

  function boot() {
    process = new Process(world, world.word("process"));
    plant?.(process);
    connect();
    connect();
    for (const threadId of threads)
      if (random.chance(0.7)) ask(random.pick(["thread/resume", "heddle/tree/continue"]), { threadId });
  }

  /** Any request may be refused; none may go unanswered. */
  function ask(method: string, params: object, then: (result: any) => void = () => {}) {
    const request = { method, params };
    unanswered.add(request);
    void client
      .call(method, params)
      .then(then, () => {})
      .finally(() => unanswered.delete(request));
  }

  function known(threadId: string) {
    threads.push(threadId);
    if (!ledger.ephemeral.has(threadId)) ledger.threads.add(threadId);
  }

  function say(method: string, threadId: string) {
    const text = world.word("user");
    const params = { threadId, input: input(text), expectedTurnId: lastTurns.get(threadId) ?? "none" };
    ask(method, params, ({ turn, turnId = turn.id }) => ledger.messages.push({ threadId, turnId, text }));
  }

  const start = (params = {}) => ask("thread/start", params, ({ thread }) => known(thread.id));

  const spawn = (threadId: string) =>
    ask("heddle/agent/spawn", { threadId, task_name: random.pick(["a", "b"]), message: world.word("mail") }, (child) =>
      known(child.threadId),
    );

  async function step() {
    await settle();
    for (const { spec } of process.sessions) if (spec.thread.ephemeral) ledger.ephemeral.add(spec.thread.id);
    checkAlways(process);
  }

  async function runToRest(forMs = PATIENCE_MS) {
    const untilMs = clock.nowMs + forMs;
    await step();
    for (let steps = 0; network.deliverOne(random) || clock.fireNext(untilMs); steps++) {
      assert.ok(steps < MAX_STEPS_TO_REST, "it never comes to rest");
      await step();
    }
  }

  async function shutDown() {
    let closed = false;
    void process.server.close().then(() => {
      closed = true;
    });
    await runToRest();
    assert.ok(closed, `the shutdown hangs on ${[...unanswered][0]?.method}`);
    checkAtRest(process, unanswered);
    process.kill();
  }

  const actions: Record<string, (threadId: string) => unknown> = {
    start: () => start(),
    startEphemeral: () =>
      ask("thread/start", { ephemeral: true }, ({ thread }) => {
        known(thread.id);
        spawn(thread.id);
        if (random.chance(0.5)) ask("thread/unsubscribe", { threadId: thread.id });
      }),
    race() {
      const id = world.newId();
      world.nextIds.push(id, id);
      start();
      start();
    },
    turn: (threadId) => say("turn/start", threadId),
    steer: (threadId) => say("turn/steer", threadId),
    resume: (threadId) => ask("thread/resume", { threadId }),
    fork: (threadId) => ask("thread/fork", { threadId }, ({ thread }) => known(thread.id)),
    async forkEachOther(threadId) {
      const pair = [threadId, random.pick(threads)];
      if (pair.some((id) => ledger.ephemeral.has(id))) return;
      for (const [named, source] of [pair, pair.toReversed()]) {
        ask("thread/fork", { threadId: named, path: world.rolloutOf(source!) }, ({ thread }) => known(thread.id));
        await step();
      }
    },
    spawn,
    interrupt: (threadId) => ask("turn/interrupt", { threadId, turnId: "" }),
    interruptTree: (threadId) => ask("heddle/tree/interrupt", { threadId }),
    revert(fallbackId) {
      const [threadId, from] = random.pick([...lastTurns]) ?? [fallbackId, "none"];
      const revert = { threadId, from, to: "z" };
      ledger.reverts.push(revert);
      ask("thread/revert", { threadId, beforeTurnId: revert.from }, () => {
        revert.to = uuid();
      });
    },
    async revertAndLeave(threadId) {
      actions.revert!(threadId);
      await step();
      while (random.chance(0.95) && network.deliverOne(random)) await step();
      for (const each of [...process.clients]) each.disconnect();
      connect();
      connect();
    },
    archive(threadId) {
      for (const method of ["thread/archive", "thread/unarchive", "thread/resume"]) ask(method, { threadId });
    },
    unsubscribe: (threadId) => ask("thread/unsubscribe", { threadId }),
    disconnect() {
      client.disconnect();
      connect();
    },
    reloadMcp() {
      world.mcpServers = [{ name: world.word("server") }];
      ask("config/mcpServer/reload", {});
    },
    async wait() {
      for (const untilMs = clock.nowMs + UNLOAD_DELAY_MS; clock.fireNext(untilMs); ) await step();
    },
    loseWorker: () => process.workers.size > 0 && process.loseWorker(random.pick([...process.workers])),
    async crash() {
      process.kill();
      await settle();
      boot();
    },
    async shutdown() {
      await shutDown();
      boot();
    },
  };
  const common = [...Array(8).fill("turn"), "spawn", "spawn", "steer", "resume", "revert", "startEphemeral"];
  // Each seed leaves out about half of the actions. With all of them at once, few trees would live long enough to grow.
  const weighted = [...Object.keys(actions).filter(() => random.chance(0.5)), ...common];

  try {
    boot();
    for (let steps = 0; steps < STEPS; steps++) {
      if (!(random.chance(0.85) && network.deliverOne(random))) {
        client = random.pick([...process.clients]);
        await (threads.length ? actions[random.pick(weighted)]!(random.pick(threads)) : start());
      }
      await step();
    }
    world.stormy = false;
    await runToRest();
    checkAtRest(process, unanswered);
    for (const each of process.clients) each.disconnect();
    await runToRest(3 * UNLOAD_DELAY_MS);
    checkUnloaded(process, ledger);
    await shutDown();
    await checkStored(world, ledger);
    return ledger.heard;
  } catch (error) {
    for (const message of ledger.heard.slice(-60))
      globalThis.process.stderr.write(
        `${JSON.stringify(message).replaceAll("00000000-0000-7000-8000-0000000000", "t").slice(0, 200)}\n`,
      );
    throw error;
  } finally {
    process.kill();
    await world.database.close();
  }
}
