import { onTestFinished } from "vitest";
import { type AnyStateMachine, createActor, SimulatedClock } from "xstate";
import { dotted } from "../../actors/session/timeline.ts";

/**
 * Runs a machine on a simulated clock. Each of `steps` is an effect that waits until the test finishes or fails it.
 * `calls` records those, and each of `actions`.
 */
export function drive(
  machine: AnyStateMachine,
  { steps = [] as string[], actions = [] as string[], facts = {}, input = (effects): unknown => effects },
) {
  const calls: string[] = [];
  const args: Record<string, any[]> = {};
  const waiting = new Map<string, PromiseWithResolvers<unknown>>();
  const recorded = (name: string) => [
    name,
    (...given) => {
      calls.push(name);
      args[name] = given;
      return steps.includes(name) ? waiting.set(name, Promise.withResolvers()).get(name)!.promise : undefined;
    },
  ];
  const effects = { ...Object.fromEntries([...steps, ...actions].map(recorded)), ...facts };
  const clock = new SimulatedClock();
  const actor = createActor(machine, { input: input(effects), clock }).start();
  onTestFinished(() => void actor.stop());
  const settle = async (name: string, how: "resolve" | "reject", value: unknown) => {
    waiting.get(name)![how](value);
    await new Promise(setImmediate);
  };
  return {
    actor,
    calls,
    /** What each effect was last called with. */
    args,
    state: () => dotted(actor.getSnapshot().value),
    send: (type: string, fields = {}) => actor.send({ type, ...fields }),
    wait: (ms: number) => clock.increment(ms),
    finish: (name: string, result?: unknown) => settle(name, "resolve", result),
    fail: (name: string, error: unknown = new Error(`${name} broke`)) => settle(name, "reject", error),
  };
}
