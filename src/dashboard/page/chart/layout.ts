// Where each state and arrow goes. ELK places and routes; this decides what to ask of it, and flattens its answer.
import type { ELK, ElkExtendedEdge, ElkNode, ElkPoint, ElkShape, LayoutOptions } from "elkjs/lib/elk-api.js";
import type { Chart, ChartState } from "../../../protocol/inspection.ts";
import { type Arrow, arrowsOf, lineageOf } from "../../arrows.ts";

export type Box = Record<"x" | "y" | "width" | "height", number>;

export interface PlacedArrow extends Arrow {
  points: ElkPoint[];
  label: Box;
}

export interface Layout {
  width: number;
  height: number;
  states: (ChartState & Box)[];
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

export const LINE_HEIGHT = 14;
const STATE_HEIGHT = 32;
/** Widths are reckoned from the page's own typeface, so the layout is the same everywhere. */
const NAME_CHARACTER_WIDTH = 7.2;
const LABEL_CHARACTER_WIDTH = 5.9;

type Direction = "RIGHT" | "DOWN";

const across = (direction: Direction): Direction => (direction === "RIGHT" ? "DOWN" : "RIGHT");

const flowing = (direction: Direction, padding: string): LayoutOptions => ({
  "elk.algorithm": "layered",
  "elk.direction": direction,
  "elk.padding": padding,
  "elk.separateConnectedComponents": "false",
  "elk.spacing.nodeNode": "12",
  "elk.spacing.edgeEdge": "4",
  "elk.spacing.edgeNode": "12",
  "elk.spacing.edgeLabel": "1",
  "elk.layered.spacing.nodeNodeBetweenLayers": "14",
  "elk.layered.spacing.edgeNodeBetweenLayers": "12",
  "elk.layered.cycleBreaking.strategy": "MODEL_ORDER",
  "elk.layered.considerModelOrder.strategy": "NODES_AND_EDGES",
  // A state grows to meet its arrows, so that they run straight.
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
  "elk.layered.nodePlacement.networkSimplex.nodeFlexibility.default": "NODE_SIZE",
});

const NO_PADDING = "[top=0,left=0,bottom=0,right=0]";
const TITLED_PADDING = "[top=34,left=14,bottom=14,right=14]";

const edge = (id: string, source: string, target: string, lines: string[] = []): ElkExtendedEdge => ({
  id,
  sources: [source],
  targets: [target],
  labels: lines.slice(0, 1).map((text) => ({
    text,
    width: Math.max(...lines.map(({ length }) => length)) * LABEL_CHARACTER_WIDTH + 6,
    height: lines.length * LINE_HEIGHT,
    layoutOptions: { "elk.edgeLabels.inline": "true" },
  })),
});

function graphOf(states: ChartState[], arrows: Arrow[]): ElkNode {
  const nodeOf = ({ id, name, kind }: ChartState, direction: Direction): ElkNode =>
    kind === "compound"
      ? inside(id, direction)
      : { id, width: name.length * NAME_CHARACTER_WIDTH + 30, height: STATE_HEIGHT };

  function inside(parent: string | null, direction: Direction): ElkNode {
    const children = states.filter((state) => state.parent === parent);
    // An arrow that leaves a compound state is drawn from its border.
    const childHolding = (id: string | null): string | undefined =>
      children.find((child) => lineageOf(id ?? ANY_STATE.id).includes(child.id))?.id;
    const links = arrows.flatMap(({ source, target, lines }, index) => {
      const [from, to] = [childHolding(source), childHolding(target)];
      return from && to && from !== to ? [{ id: String(index), from, to, lines }] : [];
    });
    const padding = parent ? TITLED_PADDING : "[top=4,left=4,bottom=4,right=4]";
    const id = parent ?? "machine";
    const big = children.find((child) => states.filter((state) => state.id.startsWith(`${child.id}.`)).length > 4);
    if (!big) {
      return {
        id,
        layoutOptions: flowing("RIGHT", padding),
        children: children.map((child) => nodeOf(child, direction)),
        edges: links.map((link) => edge(link.id, link.from, link.to, link.lines)),
      };
    }

    // In one flow, each small state would add a whole layer beside the big one. They run along its side instead.
    const small = children.filter((child) => child !== big);
    const rail = { ports: [] as NonNullable<ElkNode["ports"]>, edges: [] as ElkExtendedEdge[] };
    const edges: ElkExtendedEdge[] = [];
    for (const { id, from, to, lines } of links) {
      const port = `${id}:port`;
      if (from !== big.id && to !== big.id) rail.edges.push(edge(id, from, to, lines));
      else {
        rail.ports.push({ id: port, layoutOptions: { "elk.port.side": direction === "RIGHT" ? "EAST" : "SOUTH" } });
        rail.edges.push(to === big.id ? edge(`${id}:a`, from, port) : edge(`${id}:b`, port, to));
        edges.push(to === big.id ? edge(`${id}:b`, port, to, lines) : edge(`${id}:a`, from, port, lines));
      }
    }
    const last = links.find(({ to }) => to === big.id)?.from;
    if (last && small.includes(ANY_STATE)) rail.edges.push(edge("spacer", last, ANY_STATE.id, [" "]));
    const layoutOptions = { ...flowing(across(direction), NO_PADDING), "elk.portConstraints": "FIXED_SIDE" };
    return {
      id,
      layoutOptions: flowing(direction, padding),
      children: [
        { id: `${id}:rail`, layoutOptions, children: small.map((child) => nodeOf(child, direction)), ...rail },
        nodeOf(big, across(direction)),
      ],
      edges,
    };
  }
  return inside(null, "RIGHT");
}

export async function layOut(chart: Chart, elk: Pick<ELK, "layout">): Promise<Layout> {
  const arrows = arrowsOf(chart);
  const firstTarget = chart.states.findIndex(({ id }) => arrows.some(({ source, target }) => !source && target === id));
  const states = firstTarget < 0 ? chart.states : chart.states.toSpliced(firstTarget, 0, ANY_STATE);
  const graph: ElkNode = await elk.layout(graphOf(states, arrows));

  const boxes = new Map<string, Box>();
  const routes = new Map<string, ElkPoint[]>();
  const labels = new Map<number, Box>();
  const shifted = ({ x = 0, y = 0, width = 0, height = 0 }: ElkShape, by: ElkPoint): Box => ({
    x: x + by.x,
    y: y + by.y,
    width,
    height,
  });
  const collect = (node: ElkNode, origin: ElkPoint): void => {
    const box = shifted(node, origin);
    boxes.set(node.id, box);
    for (const child of node.children ?? []) collect(child, box);
    for (const { id, sections = [], labels: [label] = [] } of node.edges ?? []) {
      const points = sections.flatMap(({ startPoint, bendPoints = [], endPoint }) => [
        startPoint,
        ...bendPoints,
        endPoint,
      ]);
      routes.set(
        id,
        points.map((point) => shifted(point, box)),
      );
      if (label) labels.set(Number.parseInt(id, 10), shifted(label, box));
    }
  };
  collect(graph, { x: 0, y: 0 });

  return {
    width: graph.width ?? 0,
    height: graph.height ?? 0,
    states: states.map((state) => ({ ...state, ...(boxes.get(state.id) as Box) })),
    arrows: arrows.map((arrow, index) => ({
      ...arrow,
      points: [`${index}`, `${index}:a`, `${index}:b`].flatMap((id) => routes.get(id) ?? []),
      label: labels.get(index) as Box,
    })),
  };
}
