// Where each state and arrow goes, worked out from the innermost states outwards.
import type { Chart, ChartState } from "../../../protocol/inspection.ts";
import { type Arrow, arrowsOf } from "../../arrows.ts";
import {
  ANY_STATE,
  alone,
  type Box,
  boxOf,
  type Drawing,
  joined,
  labelSize,
  moved,
  type PlacedArrow,
  stateSize,
} from "./drawing.ts";
import { flow, flowDown, type LayoutEngine } from "./flow.ts";

const TITLE_HEIGHT = 32;
const PADDING = 14;
const ROW_GAP = 18;
const ROW_INDENT = 110;
const ARROW_GAP = 14;
/** A state that holds more than this many gets a row of its own. */
const FEW_STATES = 4;
/** A machine with more than this many states at its top would be too wide for one row. */
const MAX_IN_ROW = 8;

function framed(state: ChartState, content: Drawing): Drawing {
  const size = { width: content.width + 2 * PADDING, height: content.height + TITLE_HEIGHT + PADDING };
  return joined(size, [alone(state, size), moved(content, PADDING, TITLE_HEIGHT)]);
}

/** Each arrow runs straight up or down from its smaller state, with its label on the side away from the others. */
function upright(drawing: Drawing, arrows: Arrow[]): PlacedArrow[] {
  const endsOf = ({ source, target }: Arrow) => [boxOf(drawing, source), boxOf(drawing, target)] as [Box, Box];
  const smallerOf = (arrow: Arrow): Box => endsOf(arrow).reduce((a, b) => (a.width < b.width ? a : b));
  return arrows.map((arrow) => {
    const [[from, to], small, size] = [endsOf(arrow), smallerOf(arrow), labelSize(arrow)];
    const fellows = arrows.filter((other) => smallerOf(other) === small);
    const offset = (fellows.indexOf(arrow) - (fellows.length - 1) / 2) * ARROW_GAP;
    const x = small.x + small.width / 2 + offset;
    const [start, end] = from.y < to.y ? [from.y + from.height, to.y] : [from.y, to.y + to.height];
    const label = { ...size, x: offset < 0 ? x - size.width - 3 : x + 3, y: (start + end - size.height) / 2 };
    return { ...arrow, label, points: [start, end].map((y) => ({ x, y })) };
  });
}

const between = (parts: Drawing[], arrows: Arrow[]): Arrow[] =>
  arrows.filter(({ source, target }) => {
    const [from, to] = [source, target].map((id) => parts.find((part) => boxOf(part, id)));
    return from && to && from !== to;
  });

function stacked(rows: Drawing[], arrows: Arrow[]): Drawing {
  const width = Math.max(...rows.map((row) => row.width));
  let height = 0;
  const placed = rows.map((row, index) => {
    const labels = index ? between(rows.slice(index - 1, index + 1), arrows).map(labelSize) : [];
    const y = index ? height + ROW_GAP + Math.max(...labels.map((label) => label.height), 0) : 0;
    height = y + row.height;
    return moved(row, Math.min(ROW_INDENT, width - row.width), y);
  });
  const drawing = joined({ width, height }, placed);
  return joined(drawing, [drawing, { states: [], arrows: upright(drawing, between(rows, arrows)) }]);
}

export function layOut(chart: Chart, engine: LayoutEngine): Promise<Drawing> {
  const arrows = arrowsOf(chart);
  const firstTarget = chart.states.findIndex(({ id }) => arrows.some(({ source, target }) => !source && target === id));
  const states = firstTarget < 0 ? chart.states : chart.states.toSpliced(firstTarget, 0, ANY_STATE);
  const row = (parts: Drawing[]): Promise<Drawing> => flow(parts, between(parts, arrows), engine);

  async function inside(parent: string | null): Promise<Drawing> {
    const children = states.filter((state) => state.parent === parent);
    // Many siblings read best as even columns.
    const longest = children.map(({ name }) => name).reduce((a, b) => (a.length < b.length ? b : a));
    const isColumn = ({ kind }: ChartState): boolean =>
      parent !== null && children.length > FEW_STATES && kind === "atomic";
    const parts = await Promise.all(
      children.map(async (state) =>
        state.kind === "compound"
          ? framed(state, await inside(state.id))
          : alone(state, stateSize(isColumn(state) ? longest : state.name)),
      ),
    );
    const at = parts.findIndex((part) => part.states.length > FEW_STATES + 1);
    if (at < 0 && parent === null && parts.length > MAX_IN_ROW) return flowDown(parts, between(parts, arrows), engine);
    if (at < 0) return row(parts);
    // In one row, each small state would add its width to the big one's. They go above and below it instead.
    const groups = [parts.slice(0, at), parts.slice(at, at + 1), parts.slice(at + 1)];
    return stacked(await Promise.all(groups.filter(({ length }) => length > 0).map(row)), arrows);
  }
  return inside(null);
}
