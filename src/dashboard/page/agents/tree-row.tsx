import type { ReactNode } from "react";
import { compact, count, leafOf, nameOf, toneOf } from "../format.ts";
import { Meter } from "../parts.tsx";
import type { TreeLine } from "../state/tree.ts";
import { linkTo, setCollapsed } from "../state/view.ts";

export const ROW_HEIGHT = 28;
const INDENT = 12;
const NEARLY_SPENT = 0.9;

function Tokens({ tokens, row: { tokenBudget } }: TreeLine): ReactNode {
  const share = tokenBudget && tokens / tokenBudget;
  return (
    <span
      className="tokens"
      title={`${count(tokens)}${tokenBudget ? ` of ${count(tokenBudget)}` : ""} tokens, its descendants' included`}
    >
      {(tokens > 0 || tokenBudget) && compact(tokens)}
      {share !== null && <Meter share={share} tone={share > NEARLY_SPENT ? "fault" : "work"} />}
    </span>
  );
}

export function TreeRow({ line, top, isSelected }: { line: TreeLine; top: number; isSelected: boolean }): ReactNode {
  const { row, depth, descendants, expanded } = line;
  const state = row.edge === "Closed" ? "Closed" : row.state;
  return (
    <div
      id={row.threadId}
      className="tree-row"
      role="treeitem"
      tabIndex={-1}
      aria-level={depth + 1}
      aria-selected={isSelected}
      aria-expanded={descendants > 0 ? expanded : undefined}
      data-tone={toneOf(state)}
      style={{ top, height: ROW_HEIGHT, paddingLeft: 4 + depth * INDENT }}
    >
      <button
        type="button"
        tabIndex={-1}
        aria-label={expanded ? "Collapse" : "Expand"}
        onClick={() => setCollapsed(row.threadId, expanded)}
      />
      <a href={linkTo(row.threadId)} tabIndex={-1} title={row.title ?? row.path}>
        <span className="name">{nameOf(row)}</span>
        {!expanded && <span className="faint">+{count(descendants)}</span>}
        <span className="leaf">{leafOf(state)}</span>
        <Tokens {...line} />
      </a>
    </div>
  );
}
