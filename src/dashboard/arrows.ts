// A chart's transitions as few enough arrows to read. The page and Mermaid both draw these.
import { type Chart, type ChartTransition, eventLabel } from "../protocol/inspection.ts";

export interface Arrow {
  /** Null for one that leaves any state. */
  source: string | null;
  target: string;
  lines: string[];
  /** All that it stands for. */
  transitions: ChartTransition[];
}

/** The whole machine, and then each state down to this one. */
export const lineageOf = (state: string | null): (string | null)[] => [
  null,
  ...(state?.split(".").map((_, depth, names) => names.slice(0, depth + 1).join(".")) ?? []),
];

const unique = <Value>(values: Value[]): Value[] => [...new Set(values)];

export const describeTransition = ({ event, guard, actions }: ChartTransition): string =>
  [eventLabel(event), guard && `[${guard}]`, actions.length > 0 && `/ ${actions.join(", ")}`].filter(Boolean).join(" ");

/** Shortens `sample.done` to `done` on the state that invokes it, and to `*.done` on a state around that. */
const shortEvent = ({ event, source }: ChartTransition, from: string | null): string =>
  eventLabel(event).replace(/^.+\.(done|error)$/, source === from ? "$1" : "*.$1");

function linesOf(source: string | null, transitions: ChartTransition[]): string[] {
  const events = unique(transitions.map((transition) => shortEvent(transition, source)));
  const guards = unique(transitions.map(({ guard }) => guard));
  const { guard } = transitions.find(({ event }) => event === "") ?? {};
  if (events.length > 1 || guards.includes(null))
    return events.map((event) => event || (guard ? `[${guard}]` : "otherwise"));
  return [`${events} [${guards.join(" or ")}]`.trim()];
}

/** Transitions with the same ends are one arrow. So is one whose target an enclosing state also leads to. */
export function arrowsOf({ transitions }: Chart): Arrow[] {
  const arrows: Omit<Arrow, "lines">[] = [];
  for (const transition of transitions) {
    const { source, target } = transition;
    if (target === null) continue;
    const arrow = arrows.find((outer) => outer.target === target && lineageOf(source).includes(outer.source));
    if (arrow) arrow.transitions.push(transition);
    else arrows.push({ source, target, transitions: [transition] });
  }
  return arrows.map((arrow) => ({ ...arrow, lines: linesOf(arrow.source, arrow.transitions) }));
}
