// One seed: random requests and faults against the real machines, in a random interleaving.
import assert from "node:assert/strict";
import { input } from "../support/client.ts";
import { checkAlways, checkAtRest, checkStored } from "./invariants.ts";
import { settle } from "./network.ts";
import { Process } from "./process.ts";
import { World } from "./world.ts";

const STEPS = 110;
const MAX_STEPS_TO_REST = 20_000;

/** Each breaks the manager from outside, to show that the simulation would notice. */
export const PLANTED_BUGS = {
  publication({ manager: { actor } }: Process) {
    const send = actor.send.bind(actor);
    actor.send = (event: any) =>
      send(event.candidate ? { ...event, candidate: { ...event.candidate, isVacant: () => true } } : event);
  },
};

export async function simulate(seed: number, home: string, configs, plant?: (process: Process) => void) {
  const world = await new World(seed, home, configs).open();
  const { random, network } = world;
  const [heard, acknowledged, threads, unanswered] = [
    [] as any[],
    [] as [string, string][],
    [] as string[],
    new Set<object>(),
  ];
  const openTurns = new Map<string, string>();
  let process!: Process;

  function boot() {
    process = new Process(world, world.word("process"));
    plant?.(process);
    process.client.listen((message: any) => {
      heard.push(message);
      if (message.method === "turn/started") openTurns.set(message.params.threadId, message.params.turn.id);
    });
    void process.client.initialize();
    for (const threadId of threads)
      if (random.chance(0.7)) ask(random.pick(["thread/resume", "heddle/tree/continue"]), { threadId });
  }

  /** Any request may be refused; none may go unanswered. */
  function ask(method: string, params: object, then: (result: any) => void = () => {}) {
    const request = { method, params };
    unanswered.add(request);
    void process.client
      .call(method, params)
      .then(then, () => {})
      .finally(() => unanswered.delete(request));
  }

  const known = (threadId: string) => {
    threads.push(threadId);
    acknowledged.push([threadId, ""]);
  };
  const say = (method: string, threadId: string, text = world.word("user")) =>
    ask(method, { threadId, input: input(text), expectedTurnId: openTurns.get(threadId) ?? "none" }, () =>
      acknowledged.push([threadId, text]),
    );
  const start = () => ask("thread/start", {}, ({ thread }) => known(thread.id));

  async function step() {
    await settle();
    checkAlways(process);
  }

  async function runToRest() {
    await step();
    for (let steps = 0; network.deliverOne(random); steps++) {
      if (steps > MAX_STEPS_TO_REST)
        assert.fail(`it never comes to rest, with ${JSON.stringify([...unanswered])} open`);
      await step();
    }
  }

  const actions: Record<string, (threadId: string) => unknown> = {
    start,
    async race() {
      start();
      await step();
      world.repeatsId = true;
      start();
      await step();
      world.repeatsId = false;
    },
    turn: (threadId) => say("turn/start", threadId),
    steer: (threadId) => say("turn/steer", threadId),
    resume: (threadId) => ask("thread/resume", { threadId }),
    fork: (threadId) => ask("thread/fork", { threadId }, ({ thread }) => known(thread.id)),
    spawn: (threadId) =>
      ask(
        "heddle/agent/spawn",
        { threadId, task_name: random.pick(["a", "b"]), message: world.word("mail") },
        (child) => known(child.threadId),
      ),
    interrupt: (threadId) => ask("turn/interrupt", { threadId, turnId: "" }),
    interruptTree: (threadId) => ask("heddle/tree/interrupt", { threadId }),
    unload(threadId) {
      for (const method of ["thread/archive", "thread/unarchive", "thread/resume"]) ask(method, { threadId });
    },
    loseHost: () => process.loseHost(random.pick(process.hosts)),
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
  const weighted = [...Object.keys(actions), ...Array(7).fill("turn"), "spawn", "spawn", "steer", "resume"];

  async function shutDown() {
    void process.manager.shutdown();
    await runToRest();
    assert.ok(process.manager.actor.getSnapshot().matches("Stopped"), "the shutdown hangs");
    process.connection.close();
    await settle();
    checkAtRest(process, unanswered);
    process.kill();
  }

  try {
    boot();
    for (let steps = 0; steps < STEPS; steps++) {
      if (!(random.chance(0.82) && network.deliverOne(random))) {
        await (threads.length ? actions[random.pick(weighted)]!(random.pick(threads)) : start());
      }
      await step();
    }
    world.stormy = false;
    await runToRest();
    checkAtRest(process, unanswered);
    await shutDown();
    await checkStored(world, heard, acknowledged);
    return heard;
  } catch (error) {
    for (const message of heard.slice(-40))
      globalThis.process.stderr.write(
        `${JSON.stringify(message).replaceAll("00000000-0000-7000-8000-0000000000", "t").slice(0, 200)}\n`,
      );
    throw error;
  } finally {
    process.kill();
    await world.database.close();
  }
}
