import { useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, type ReactNode, useEffect, useEffectEvent, useMemo, useRef } from "react";
import { useShallow } from "zustand/react/shallow";
import { count } from "../format.ts";
import { Empty, NewThread } from "../parts.tsx";
import { useFleet } from "../state/fleet.ts";
import { type TreeLine, treeLines } from "../state/tree.ts";
import { search, select, setCollapsed, useView } from "../state/view.ts";
import { ROW_HEIGHT, TreeRow } from "./tree-row.tsx";

function useLines(): { lines: TreeLine[]; total: number } {
  const { live, recent, opened } = useFleet(useShallow(({ live, recent, opened }) => ({ live, recent, opened })));
  const { query, collapsed } = useView();
  return useMemo(() => {
    const rows = new Map(live);
    for (const row of [...opened, ...recent]) if (!rows.has(row.threadId)) rows.set(row.threadId, row);
    return { lines: treeLines(rows, query, collapsed), total: rows.size };
  }, [live, recent, opened, query, collapsed]);
}

function move(event: KeyboardEvent, lines: TreeLine[], at: number): void {
  const line = lines[at];
  const steps: Record<string, number> = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: lines.length - 1 };
  const next = lines[steps[event.key] ?? -1];
  const isOpen = line?.expanded && line.descendants > 0;
  if (next) select(next.row.threadId);
  else if (line && event.key === "ArrowRight") setCollapsed(line.row.threadId, false);
  else if (line && event.key === "ArrowLeft" && isOpen) setCollapsed(line.row.threadId, true);
  else if (line?.row.parentThreadId && event.key === "ArrowLeft") select(line.row.parentThreadId);
  else return;
  event.preventDefault();
}

export function TreePane(): ReactNode {
  const { lines, total } = useLines();
  const { query, threadId } = useView();
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 12,
  });
  const at = lines.findIndex(({ row }) => row.threadId === threadId);
  const listedId = at < 0 ? undefined : (threadId ?? undefined);
  const reveal = useEffectEvent(() => list.scrollToIndex(at));
  useEffect(() => {
    if (listedId) reveal();
  }, [listedId]);

  const enterTree = (event: KeyboardEvent): void => {
    if (event.key !== "ArrowDown") return;
    scroller.current?.focus();
    move(event, lines, -1);
  };

  return (
    <section className="tree-pane">
      <header>
        <input
          type="search"
          aria-label="Search agents"
          placeholder={`Search ${count(total)} ${total === 1 ? "agent" : "agents"}`}
          value={query}
          onChange={({ target }) => search(target.value)}
          onKeyDown={enterTree}
        />
        <NewThread />
      </header>
      <div
        ref={scroller}
        className="scroller"
        role="tree"
        aria-label="Agents"
        aria-activedescendant={listedId}
        tabIndex={0}
        onKeyDown={(event) => move(event, lines, at)}
      >
        {lines.length === 0 && <Empty>{total === 0 ? "There are no threads yet." : "No agent matches."}</Empty>}
        <div className="tree-rows" style={{ height: list.getTotalSize() }}>
          {list.getVirtualItems().map(({ index, start }) => {
            const line = lines[index] as TreeLine;
            return <TreeRow key={line.row.threadId} line={line} top={start} isSelected={index === at} />;
          })}
        </div>
      </div>
    </section>
  );
}
