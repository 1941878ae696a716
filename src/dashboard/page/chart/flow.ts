// Sibling states from left to right. ELK places them and routes the arrows between them.
import type { ELK, ElkNode, ElkPoint } from "elkjs/lib/elk-api.js";
import type { Arrow } from "../../arrows.ts";
import {
  alone,
  type Box,
  boxOf,
  type Drawing,
  joined,
  labelSize,
  moved,
  type PlacedArrow,
  type Size,
  transposed,
} from "./drawing.ts";

export type LayoutEngine = Pick<ELK, "layout">;

const OPTIONS = {
  "elk.algorithm": "layered",
  "elk.direction": "RIGHT",
  "elk.padding": "[top=0,left=0,bottom=0,right=0]",
  "elk.separateConnectedComponents": "false",
  "elk.spacing.nodeNode": "10",
  "elk.spacing.edgeEdge": "1",
  "elk.spacing.edgeNode": "10",
  "elk.spacing.edgeLabel": "0",
  "elk.spacing.portsSurrounding": "[top=8,left=0,bottom=8,right=0]",
  "elk.layered.spacing.nodeNodeBetweenLayers": "16",
  "elk.layered.spacing.edgeNodeBetweenLayers": "12",
  "elk.layered.cycleBreaking.strategy": "MODEL_ORDER",
  "elk.layered.considerModelOrder.strategy": "NODES_AND_EDGES",
  "elk.layered.nodePlacement.strategy": "NETWORK_SIMPLEX",
};

/** In a flow that is more than a chain, states grow to meet their arrows, so that those run straight. */
const flexibilityOf = (parts: Drawing[], arrows: Arrow[]): string =>
  arrows.length > parts.length ? "NODE_SIZE" : "NONE";

const portId = (index: number, end: "source" | "target"): string => `${index}:${end}`;

function nodeOf(part: Drawing, id: string, arrows: Arrow[]): ElkNode {
  const { width, height, states } = part;
  const ends = arrows.flatMap((arrow, index) =>
    (["source", "target"] as const).flatMap((end) => {
      const box = boxOf(part, arrow[end]);
      return box ? [{ id: portId(index, end), x: end === "source" ? width : 0, y: box.y + box.height / 2 }] : [];
    }),
  );
  // An arrow crosses a compound state's border level with the state inside that it belongs to.
  if (states.length > 1)
    return { id, width, height, ports: ends, layoutOptions: { "elk.portConstraints": "FIXED_POS" } };
  return { id, width, height, ports: ends.map(({ id }) => ({ id })), layoutOptions: { "elk.alignment": "LEFT" } };
}

/** Each of `parts` is one state with all that it holds. Every arrow leads from one part to another. */
export async function flow(
  parts: Drawing[],
  arrows: Arrow[],
  engine: LayoutEngine,
  sizeOf = labelSize,
): Promise<Drawing> {
  const graph: ElkNode = await engine.layout({
    id: "flow",
    layoutOptions: {
      ...OPTIONS,
      "elk.layered.nodePlacement.networkSimplex.nodeFlexibility.default": flexibilityOf(parts, arrows),
    },
    children: parts.map((part, index) => nodeOf(part, `part ${index}`, arrows)),
    edges: arrows.map((arrow, index) => ({
      id: `arrow ${index}`,
      sources: [portId(index, "source")],
      targets: [portId(index, "target")],
      labels: [{ text: "label", ...sizeOf(arrow), layoutOptions: { "elk.edgeLabels.inline": "true" } }],
    })),
  });

  const placed = parts.map((part, index) => {
    const node = graph.children?.[index] as Box;
    const [state, ...inner] = part.states;
    return moved(state && inner.length === 0 ? alone(state, node) : part, node.x, node.y);
  });
  const drawing = joined(graph as Box, placed);
  const routed = arrows.map((arrow, index): PlacedArrow => {
    const { sections: [section] = [], labels: [label] = [] } = graph.edges?.[index] ?? {};
    const points = [section?.startPoint, ...(section?.bendPoints ?? []), section?.endPoint] as ElkPoint[];
    const onBorder = (point: ElkPoint, { x, width }: Box): ElkPoint => ({
      x: Math.min(Math.max(point.x, x), x + width),
      y: point.y,
    });
    const { x, y, width, height } = label as Box;
    return {
      ...arrow,
      points: points
        .with(0, onBorder(points[0] as ElkPoint, boxOf(drawing, arrow.source) as Box))
        .with(-1, onBorder(points.at(-1) as ElkPoint, boxOf(drawing, arrow.target) as Box)),
      label: { x, y, width, height },
    };
  });
  return joined(drawing, [drawing, { states: [], arrows: routed }]);
}

/** The same from top to bottom. */
export async function flowDown(parts: Drawing[], arrows: Arrow[], engine: LayoutEngine): Promise<Drawing> {
  const sizeOf = (arrow: Arrow): Size => ({ width: labelSize(arrow).height, height: labelSize(arrow).width });
  return transposed(await flow(parts.map(transposed), arrows, engine, sizeOf));
}
