// The `threads` table, to and from the protocol's records.
import { noRolloutFound } from "../../protocol/errors.ts";
import type { TokenUsage } from "../../protocol/model-items.ts";
import type { ThreadSettings } from "../../protocol/settings.ts";
import type { ThreadIdentity, ThreadRecord, ThreadSummary } from "../../protocol/thread.ts";
import { expand } from "./blobs.ts";
import type { Sql } from "./database.ts";
import { decode, END, newest } from "./log.ts";

export interface SummaryRow {
  key: number;
  identity: string;
  brief: string;
  name: string | null;
  preview: string;
  project_id: string | null;
  git_info: string | null;
  archived: number;
  created_at: number;
  updated_at: number;
  recency_at: number;
}

export interface ThreadRow extends SummaryRow {
  id: string;
  settings: string;
  head: number;
  open_turn: string | null;
  cut_short: number;
  tokens: number;
  spending: string | null;
  owner: string | null;
  epoch: number;
}

export const SUMMARY_COLUMNS =
  "key, identity, brief, name, preview, project_id, git_info, archived, created_at, updated_at, recency_at";

export const findThread = (sql: Sql, id: string): Promise<ThreadRow | undefined> =>
  sql.get(
    `SELECT ${SUMMARY_COLUMNS}, id, settings, head, open_turn, cut_short, tokens, spending, owner, epoch
      FROM threads WHERE id = ?${sql.forUpdate}`,
    id,
  );

export async function requireThread(sql: Sql, id: string): Promise<ThreadRow> {
  const row = await findThread(sql, id);
  if (!row) throw noRolloutFound(id);
  return row;
}

export function identityJson(thread: ThreadIdentity): string {
  const { id, sessionId, forkedFromId, ephemeral, source, threadSource, originator, historyMode, createdAtMs, agent } =
    thread;
  const identity = {
    id,
    sessionId,
    forkedFromId,
    ephemeral,
    source,
    threadSource,
    originator,
    historyMode,
    createdAtMs,
    agent,
  };
  return JSON.stringify(identity satisfies ThreadIdentity);
}

/** The few settings that a listing shows, kept apart so that it need not read the rest. */
export const briefJson = ({ model, modelProvider, effort, cwd, environments }: ThreadSettings): string =>
  JSON.stringify({ model, modelProvider, effort, cwd, environments } satisfies ThreadSummary["settings"]);

export const summaryOf = (row: SummaryRow): ThreadSummary =>
  Object.assign(JSON.parse(row.identity) as ThreadIdentity, {
    settings: JSON.parse(row.brief),
    name: row.name,
    preview: row.preview,
    projectId: row.project_id,
    gitInfo: JSON.parse(row.git_info ?? "null"),
    archived: row.archived === 1,
    updatedAtMs: row.updated_at,
    recencyAtMs: row.recency_at,
  });

export async function usageAt(sql: Sql, key: number, seq = END): Promise<TokenUsage | null> {
  const row = await newest(sql, key, "usage", seq);
  return row ? (await decode<"usage">(sql, row)).usage : null;
}

export const recordOf = async (sql: Sql, row: ThreadRow): Promise<ThreadRecord> => ({
  ...summaryOf(row),
  settings: JSON.parse(await expand(sql, row.settings)),
  usage: await usageAt(sql, row.key),
});
