// Every loaded agent as one cell, oldest first. All the cells of a colour are one path, so thousands cost little.
import { type MouseEvent, type ReactNode, useMemo, useState } from "react";
import type { AgentRow } from "../../../protocol/inspection.ts";
import { fullNameOf, leafOf, toneOf } from "../format.ts";
import { Card, Empty } from "../parts.tsx";
import { useFleet } from "../state/fleet.ts";
import { oldestFirst } from "../state/tree.ts";
import { select } from "../state/view.ts";

const ASPECT = 2.2;
const MIN_COLUMNS = 22;
/** Round corners are slow to draw, and past this too small to see. */
const MAX_ROUNDED = 1000;

export function AgentMap(): ReactNode {
  const live = useFleet((state) => state.live);
  const [pointedAt, setPointedAt] = useState(-1);
  const { rows, columns, paths } = useMemo(() => {
    const rows = oldestFirst(live);
    const columns = Math.max(Math.ceil(Math.sqrt(rows.length * ASPECT)), MIN_COLUMNS);
    const [inset, side] = rows.length > MAX_ROUNDED ? [0.1, 0.8] : [0.25, 0.5];
    const paths: Record<string, string> = {};
    for (const [index, { state }] of rows.entries()) {
      const [tone, x, y] = [toneOf(state), (index % columns) + inset, Math.floor(index / columns) + inset];
      paths[tone] = `${paths[tone] ?? ""}M${x} ${y}h${side}v${side}h-${side}z`;
    }
    return { rows, columns, paths };
  }, [live]);
  const pointed: AgentRow | undefined = rows[pointedAt];

  const point = ({ clientX, clientY, currentTarget }: MouseEvent<SVGSVGElement>): void => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(currentTarget.getScreenCTM()?.inverse());
    setPointedAt(x < columns ? Math.floor(y) * columns + Math.floor(x) : -1);
  };

  return (
    <Card
      title="Agents"
      note={pointed ? `${fullNameOf(pointed)} · ${leafOf(pointed.state)}` : "one cell each, oldest first"}
    >
      {rows.length === 0 ? (
        <Empty>Each agent will be one cell here.</Empty>
      ) : (
        // biome-ignore lint/a11y/useKeyWithClickEvents: the tree reaches the same agents by keyboard.
        <svg
          className="agent-map"
          viewBox={`0 0 ${columns} ${Math.ceil(columns / ASPECT)}`}
          preserveAspectRatio="xMinYMin"
          role="img"
          aria-label="Every loaded agent, coloured by its state"
          data-rounded={rows.length <= MAX_ROUNDED}
          data-pointing={pointed !== undefined}
          onMouseMove={point}
          onMouseLeave={() => setPointedAt(-1)}
          onClick={() => pointed && select(pointed.threadId)}
        >
          {Object.entries(paths).map(([tone, path]) => (
            <path key={tone} data-tone={tone} d={path} />
          ))}
        </svg>
      )}
    </Card>
  );
}
