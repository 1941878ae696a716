// A session's recent transitions. It costs one small record each, so it is kept whether or not anybody watches.
import type { AnyStateMachine, StateValue } from "xstate";

export interface Transition {
  state: string;
  event: string;
  atMs: number;
}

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

  get current(): Transition {
    return this.transitions.at(-1) as Transition;
  }

  note(value: StateValue, event: string): void {
    if (this.transitions.length === MAX_LENGTH) this.transitions.splice(START_UP_LENGTH, 1);
    this.transitions.push({ state: dotted(value), event, atMs: Date.now() });
  }
}

/** The same machine, reporting each change of state. This is far cheaper than XState's `inspect`. */
export function observed<Machine extends AnyStateMachine>(
  machine: Machine,
  onChange: (snapshot: ReturnType<Machine["transition"]>, event: string) => void,
): Machine {
  const transition: AnyStateMachine["transition"] = (before, event, scope) => {
    const after = machine.transition(before, event, scope);
    if (!after.matches(before.value)) onChange(after as never, event.type);
    return after;
  };
  return Object.create(machine, { transition: { value: transition } });
}
