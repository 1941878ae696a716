// Rows as the lines of a tree: the newest root first, and each agent's children in the order spawned.
import type { AgentRow } from "../../../protocol/inspection.ts";

export interface TreeLine {
  row: AgentRow;
  depth: number;
  descendants: number;
  /** Its own and its descendants' together, which is what a budget counts. */
  tokens: number;
  expanded: boolean;
}

const matches = ({ title, path, state, detail, threadId }: AgentRow, words: string[]): boolean => {
  const text = `${title ?? ""} ${path} ${state} ${detail ?? ""} ${threadId}`.toLowerCase();
  return words.every((word) => text.includes(word));
};

/** Thread ids begin with their time of creation. */
export const oldestFirst = (rows: ReadonlyMap<string, AgentRow>): AgentRow[] =>
  [...rows.values()].sort((a, b) => (a.threadId < b.threadId ? -1 : 1));

/** A search keeps the ancestors of what it finds, and looks inside collapsed agents too. */
export function treeLines(
  rows: ReadonlyMap<string, AgentRow>,
  query: string,
  collapsed: ReadonlySet<string>,
): TreeLine[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const children = new Map<string | null, AgentRow[]>();
  for (const row of oldestFirst(rows)) {
    const parent = rows.has(row.parentThreadId ?? "") ? row.parentThreadId : null;
    if (!children.get(parent)?.push(row)) children.set(parent, [row]);
  }

  const lines: TreeLine[] = [];
  const visit = (row: AgentRow, depth: number): TreeLine => {
    const expanded = words.length > 0 || !collapsed.has(row.threadId);
    const line = { row, depth, descendants: 0, tokens: row.tokens, expanded };
    const end = lines.push(line);
    for (const child of children.get(row.threadId) ?? []) {
      const below = visit(child, depth + 1);
      line.descendants += below.descendants + 1;
      line.tokens += below.tokens;
    }
    if (!expanded) lines.length = end;
    if (words.length > 0 && lines.length === end && !matches(row, words)) lines.pop();
    return line;
  };
  for (const root of children.get(null)?.reverse() ?? []) visit(root, 0);
  return lines;
}
