// Runs the thread machine for one thread. An XState actor for each would take 4 KB, and make a start cost half as much
// again. But this machine has no context, so all threads can share each transition, worked out once by XState.
import { initialTransition, type SnapshotFrom, transition } from "xstate";
import { type ThreadAction, type ThreadEventType, type ThreadFacts, threadMachine } from "../../machines/thread.ts";
import { Timeline } from "../session/timeline.ts";

/** Each action is given the `detail` of the event that caused it. One that returns a promise is a step. */
export type ThreadEffects = { facts(): ThreadFacts } & Record<ThreadAction, (detail: never) => void | Promise<void>>;

type Snapshot = SnapshotFrom<typeof threadMachine>;
type Outcome = [next: Snapshot, actions: { type: string }[]];

const FIRST: Outcome = initialTransition(threadMachine);
const transitions = new Map<string, Outcome>();

export class ChartRunner {
  readonly timeline = new Timeline();
  state = FIRST[0];
  readonly #effects: ThreadEffects;
  #settling: PromiseWithResolvers<void> | null = null;

  constructor(effects: ThreadEffects) {
    this.#effects = effects;
  }

  start(): Promise<void> {
    this.timeline.note(this.state.value, "xstate.init");
    this.#run(FIRST[1], undefined);
    return this.settled();
  }

  send(type: ThreadEventType, detail?: unknown): void {
    const { state } = this;
    if (state.status !== "active") return;
    const event = { type, ...this.#effects.facts() };
    const key = `${this.timeline.current.state} ${Object.values(event)}`;
    const [next, actions] = transitions.getOrInsertComputed(key, () => transition(threadMachine, state, event));
    this.state = next;
    if (!next.matches(state.value)) this.timeline.note(next.value, type);
    this.#run(actions, detail);
    if (next.hasTag("busy")) return;
    this.#settling?.resolve();
    this.#settling = null;
  }

  /** Resolves when no step is under way. */
  async settled(): Promise<void> {
    while (this.state.hasTag("busy")) await this.#nextRest();
  }

  /** Sends an event as soon as no step is under way, and waits for the steps that it sets off. */
  async command(type: ThreadEventType, detail?: unknown): Promise<void> {
    // Not `await this.settled()`, after which another command could get in first.
    while (this.state.hasTag("busy")) await this.#nextRest();
    this.send(type, detail);
    await this.settled();
  }

  #nextRest(): Promise<void> {
    this.#settling ??= Promise.withResolvers();
    return this.#settling.promise;
  }

  #run(actions: Outcome[1], detail: unknown): void {
    for (const { type } of actions) {
      const step = this.#effects[type as ThreadAction](detail as never);
      if (step instanceof Promise)
        step.then(
          () => this.send("done"),
          (error: unknown) => this.send("error", error),
        );
    }
  }
}
