// A part of a statechart whose states and arrows have their positions, and the ways to put such parts together.
import type { ElkPoint } from "elkjs/lib/elk-api.js";
import type { ChartState } from "../../../protocol/inspection.ts";
import type { Arrow } from "../../arrows.ts";

export type Size = Record<"width" | "height", number>;
export type Box = ElkPoint & Size;
export type PlacedState = ChartState & Box;

export interface PlacedArrow extends Arrow {
  points: ElkPoint[];
  label: Box;
}

export interface Drawing extends Size {
  /** Parents come before their children. */
  states: PlacedState[];
  arrows: PlacedArrow[];
}

/** Stands for the whole machine at the tail of its arrows. */
export const ANY_STATE: ChartState = {
  id: "*",
  name: "any state",
  parent: null,
  kind: "choice",
  initial: false,
  description: "These transitions can be taken from every state.",
};

export const LINE_HEIGHT = 15;
const STATE_HEIGHT = 32;
/** Widths are reckoned from the page's own typeface, so the layout is the same everywhere. */
const NAME_CHARACTER_WIDTH = 7.6;
const LABEL_CHARACTER_WIDTH = 6.3;

export const stateSize = (name: string): Size => ({
  width: Math.ceil(name.length * NAME_CHARACTER_WIDTH) + 32,
  height: STATE_HEIGHT,
});

export const labelSize = ({ lines }: Arrow): Size => ({
  width: Math.ceil(Math.max(...lines.map(({ length }) => length)) * LABEL_CHARACTER_WIDTH) + 6,
  height: lines.length * LINE_HEIGHT,
});

export const boxOf = ({ states }: Drawing, id: string | null): PlacedState | undefined =>
  states.find((state) => state.id === (id ?? ANY_STATE.id));

export function moved(drawing: Drawing, x: number, y: number): Drawing {
  const move = <Point extends ElkPoint>(point: Point): Point => ({ ...point, x: point.x + x, y: point.y + y });
  return {
    ...drawing,
    states: drawing.states.map(move),
    arrows: drawing.arrows.map((arrow) => ({ ...arrow, points: arrow.points.map(move), label: move(arrow.label) })),
  };
}

/** The drawing mirrored along its diagonal, so that rows become columns. */
export function transposed({ width, height, states, arrows }: Drawing): Drawing {
  const flip = <Shape extends Box>(box: Shape): Shape => ({
    ...box,
    x: box.y,
    y: box.x,
    width: box.height,
    height: box.width,
  });
  return {
    width: height,
    height: width,
    states: states.map(flip),
    arrows: arrows.map((arrow) => ({
      ...arrow,
      points: arrow.points.map(({ x, y }) => ({ x: y, y: x })),
      label: flip(arrow.label),
    })),
  };
}

export const joined = (size: Size, parts: Pick<Drawing, "states" | "arrows">[]): Drawing => ({
  width: size.width,
  height: size.height,
  states: parts.flatMap(({ states }) => states),
  arrows: parts.flatMap(({ arrows }) => arrows),
});

export const alone = (state: ChartState, { width, height }: Size): Drawing => ({
  width,
  height,
  states: [{ ...state, x: 0, y: 0, width, height }],
  arrows: [],
});
