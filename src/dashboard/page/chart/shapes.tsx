// The two things that a statechart is drawn from.
import type { ElkPoint } from "elkjs/lib/elk-api.js";
import type { ReactNode } from "react";
import { describeTransition } from "../../arrows.ts";
import { leafOf } from "../format.ts";
import { LINE_HEIGHT, type PlacedArrow, type PlacedState } from "./drawing.ts";

const CORNER_RADIUS = 6;

export function StateShape({ state, isActive }: { state: PlacedState; isActive: boolean }): ReactNode {
  const { id, name, kind, initial, description, x, y, width, height } = state;
  const isCompound = kind === "compound";
  const nameY = isCompound ? 18 : height / 2;
  return (
    <g className={`state ${kind}`} data-state={id} data-active={isActive} transform={`translate(${x} ${y})`}>
      <title>{description ?? id}</title>
      <rect width={width} height={height} rx={isCompound ? 10 : 7} />
      {kind === "final" && <rect className="inner" x={3} y={3} width={width - 6} height={height - 6} rx={4} />}
      {initial && <circle cx={11} cy={nameY} r={2.5} />}
      <text x={isCompound ? (initial ? 20 : 14) : width / 2 + (initial ? 4 : 0)} y={nameY}>
        {name}
      </text>
    </g>
  );
}

/** The point `CORNER_RADIUS` along the way from one point to another, or halfway if that is nearer. */
function toward(from: ElkPoint, to: ElkPoint): string {
  const share = Math.min(CORNER_RADIUS / Math.hypot(to.x - from.x, to.y - from.y), 0.5);
  return `${from.x + (to.x - from.x) * share} ${from.y + (to.y - from.y) * share}`;
}

const rounded = (points: ElkPoint[]): string =>
  points
    .map((point, index) => {
      const [before, after] = [points[index - 1], points[index + 1]];
      if (!before || !after) return `${before ? "L" : "M"}${point.x} ${point.y}`;
      return `L${toward(point, before)}Q${point.x} ${point.y} ${toward(point, after)}`;
    })
    .join("");

export function ArrowShape({ arrow, isLit }: { arrow: PlacedArrow; isLit: boolean }): ReactNode {
  const { source, target, points, label, lines, transitions } = arrow;
  const told = transitions.map((each) => `${leafOf(each.source ?? "any state")}: ${describeTransition(each)}`);
  return (
    <g className="arrow" data-arrow={`${source ?? "*"}>${target}`} data-lit={isLit}>
      <title>{told.join("\n")}</title>
      <path d={rounded(points)} markerEnd={isLit ? "url(#lit-head)" : "url(#head)"} />
      <rect {...label} rx={3} data-depth={target.split(".").length} />
      {lines.map((line, index) => (
        <text key={line} x={label.x + label.width / 2} y={label.y + (index + 0.5) * LINE_HEIGHT}>
          {line}
        </text>
      ))}
    </g>
  );
}
