import type { Chart, ChartState } from "../protocol/inspection.ts";
import { type Arrow, arrowsOf, lineageOf } from "./arrows.ts";

const ANY_STATE = "AnyState";
/** The labels of more states than this collide when they stand side by side. */
const FEW_STATES = 4;

/** The chart as a Mermaid state diagram. */
export function toMermaid(chart: Chart): string {
  const arrows = arrowsOf(chart);
  const childrenOf = (id: string | null): ChartState[] => chart.states.filter(({ parent }) => parent === id);
  const idOf = (state: string | null): string => state?.replaceAll(".", "_") ?? ANY_STATE;

  /** Mermaid moves a state into whichever block mentions it, so an arrow goes in the innermost that holds both ends. */
  const blockOf = ({ source, target }: Arrow): string | null =>
    lineageOf(target)
      .slice(0, -1)
      .findLast((outer) => outer !== source && lineageOf(source).includes(outer)) ?? null;

  const declare = ({ id, name, kind, initial }: ChartState): string[] => [
    ...(kind === "compound"
      ? [`state "${name}" as ${idOf(id)} {`, ...block(id), "}"]
      : [`state "${name}" as ${idOf(id)}`]),
    ...(initial ? [`[*] --> ${idOf(id)}`] : []),
    ...(kind === "final" ? [`${idOf(id)} --> [*]`] : []),
  ];

  const block = (parent: string | null): string[] =>
    [
      ...(parent && childrenOf(parent).length > FEW_STATES ? ["direction LR"] : []),
      ...childrenOf(parent).flatMap(declare),
      ...(parent === null && arrows.some(({ source }) => !source) ? [`state "any state" as ${ANY_STATE}`] : []),
      ...arrows
        .filter((arrow) => blockOf(arrow) === parent)
        .map(({ source, target, lines }) => `${idOf(source)} --> ${idOf(target)}: ${lines.join(", ")}`),
    ].map((line) => `  ${line}`);

  return ["stateDiagram-v2", ...block(null), ""].join("\n");
}
