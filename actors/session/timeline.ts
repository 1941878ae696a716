// A machine's recent transitions. It costs one small record each, so it is kept whether or not anybody watches.
import type { AnyStateMachine, StateValue } from "xstate";
import type { Trace, Transition } from "../../src/protocol/inspection.ts";

/** The start-up is kept for good; later transitions push out the oldest of the rest. */
const START_UP_LENGTH = 4;
const MAX_LENGTH = 48;

const names = new Map<string, string>();

/** A nested state as one name, such as `Registered.Running.Sampling`. All sessions share the strings. */
export function dotted(value: StateValue): string {
  if (typeof value === "string") return value;
  const [parent, child] = Object.entries(value)[0] as [string, StateValue];
  const name = `${parent}.${dotted(child)}`;
  return names.get(name) ?? (names.set(name, name) && name);
}

export class Timeline {
  readonly transitions: Transition[] = [];
  #forgotten = 0;

  get current(): Transition {
    return this.transitions.at(-1) as Transition;
  }

  note(value: StateValue, event: string): void {
    if (this.transitions.length === MAX_LENGTH) {
      this.transitions.splice(START_UP_LENGTH, 1);
      this.#forgotten++;
    }
    this.transitions.push({ state: dotted(value), event, atMs: Date.now() });
  }

  trace(): Trace {
    const length = this.#forgotten;
    return { transitions: [...this.transitions], gap: length ? { index: START_UP_LENGTH, length } : null };
  }
}

/** The same machine, reporting each change of state, or each event. This is far cheaper than XState's `inspect`. */
export function observed<Machine extends AnyStateMachine>(
  machine: Machine,
  onChange: (snapshot: ReturnType<Machine["transition"]>, event: string) => void,
  reports: "changes" | "events" = "changes",
): Machine {
  const transition: AnyStateMachine["transition"] = (before, event, scope) => {
    const after = machine.transition(before, event, scope);
    if (reports === "events" || !after.matches(before.value)) onChange(after as never, event.type);
    return after;
  };
  return Object.create(machine, { transition: { value: transition } });
}
