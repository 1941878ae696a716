// Finding threads by their metadata. Pages are keyed, not counted, so the last costs the same as the first.
import type { EdgeStatus } from "../../protocol/agents.ts";
import type { Page } from "../../protocol/paging.ts";
import type { ThreadSummary } from "../../protocol/thread.ts";
import type { StoredAgent, ThreadQuery } from "../store.ts";
import { pageOf, pageSize, positionOf } from "./cursors.ts";
import type { Database, Fragment, Sql, SqlValue } from "./database.ts";
import { spendingOfThread } from "./spending.ts";
import { SUMMARY_COLUMNS, type SummaryRow, summaryOf } from "./thread-rows.ts";

const DESCENDANTS = `id IN (WITH RECURSIVE below (id) AS (
  SELECT id FROM threads WHERE parent_id = ? UNION SELECT threads.id FROM threads JOIN below ON parent_id = below.id
) SELECT id FROM below)`;

const where = (text: string, ...values: SqlValue[]): Fragment => ({ text, values });

const sortKeyOf = (query: ThreadQuery): NonNullable<ThreadQuery["sortKey"]> => query.sortKey ?? "created_at";

function sourceCondition(database: Database, query: ThreadQuery): Fragment {
  const kinds = query.sourceKinds ?? [];
  const subagentKinds = kinds.filter((kind) => kind.startsWith("subAgent"));
  if (kinds.length === 0) return where("subagent = ?", Number(Boolean(query.parentThreadId ?? query.ancestorThreadId)));
  const { text, values } = database.oneOf("source_kind", kinds);
  if (subagentKinds.length === 0) return where(`subagent = 0 AND ${text}`, ...values);
  const matching = kinds.includes("subAgent") ? `(subagent = 1 OR ${text})` : text;
  return where(subagentKinds.length === kinds.length ? `subagent = 1 AND ${matching}` : matching, ...values);
}

/** The WHERE and ORDER BY of a query, from its cursor on. */
export function selection(database: Database, query: ThreadQuery): Fragment & { order: string } {
  const sortKey = sortKeyOf(query);
  const [direction, beyond] = query.sortDirection === "asc" ? ["ASC", ">"] : ["DESC", "<"];
  const position = positionOf(sortKey, query.cursor, 2);
  const { modelProviders, cwds, projectId, title, includedThreadIds, excludedThreadIds } = query;
  const excluded = excludedThreadIds && database.oneOf("id", excludedThreadIds);
  const conditions = [
    where("listed = 1 AND archived = ?", Number(query.archived === true)),
    sourceCondition(database, query),
    position && where(`(${sortKey}, key) ${beyond}${position.inclusive ? "=" : ""} (?, ?)`, ...position.at),
    modelProviders?.length ? database.oneOf("provider", modelProviders) : null,
    cwds && database.oneOf("cwd", cwds),
    projectId === null ? where("project_id IS NULL") : projectId && where("project_id = ?", projectId),
    title && where("(instr(name, ?) > 0 OR instr(preview, ?) > 0)", title, title),
    includedThreadIds && database.oneOf("id", includedThreadIds),
    excluded && where(`NOT (${excluded.text})`, ...excluded.values),
    query.parentThreadId && where("parent_id = ?", query.parentThreadId),
    query.ancestorThreadId && where(DESCENDANTS, query.ancestorThreadId),
  ].filter((condition): condition is Fragment => Boolean(condition));
  return {
    text: conditions.map(({ text }) => text).join(" AND "),
    values: conditions.flatMap(({ values }) => values),
    order: `${sortKey} ${direction}, key ${direction}`,
  };
}

export const pageOfThreads = <Row extends SummaryRow>(
  rows: Row[],
  query: ThreadQuery,
  size = pageSize(query),
): Page<Row> => pageOf(sortKeyOf(query), rows, size, (row) => [row[sortKeyOf(query)], row.key]);

export async function list(sql: Sql, database: Database, query: ThreadQuery): Promise<Page<ThreadSummary>> {
  const { text, values, order } = selection(database, query);
  const rows = await sql.all<SummaryRow>(
    `SELECT ${SUMMARY_COLUMNS} FROM threads WHERE ${text} ORDER BY ${order} LIMIT ?`,
    ...values,
    pageSize(query) + 1,
  );
  const page = pageOfThreads(rows, query);
  return { ...page, data: page.data.map(summaryOf) };
}

interface AgentRow extends SummaryRow {
  edge: EdgeStatus | null;
  agent_status: string | null;
  tokens: number;
  spending: string | null;
  unfinished: number;
  open_turn: string | null;
}

export async function tree(sql: Sql, rootId: string): Promise<StoredAgent[]> {
  const rows = await sql.all<AgentRow>(
    `SELECT ${SUMMARY_COLUMNS}, edge, agent_status, tokens, spending, open_turn,
      cut_short + (SELECT count(*) FROM inbox WHERE thread = key AND wakes = 1) AS unfinished
      FROM threads WHERE id = ? OR root_id = ? ORDER BY key`,
    rootId,
    rootId,
  );
  return Array.fromAsync(rows, async (row) => ({
    thread: summaryOf(row),
    edge: row.edge,
    status: row.open_turn ? "interrupted" : JSON.parse(row.agent_status ?? '"pending_init"'),
    spending: await spendingOfThread(sql, row),
    cutShort: row.open_turn !== null || row.unfinished > 0,
  }));
}
