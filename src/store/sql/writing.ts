// Creating a thread and appending to it.
import { alreadyRunning, HeddleError, invalidRequest } from "../../protocol/errors.ts";
import { type EntryOf, endOfTurn, previewOf } from "../../protocol/log.ts";
import { sourceKindOf, spawnOriginOf } from "../../protocol/thread.ts";
import { type Changes, FIRST_EPOCH, type Lease, type NewThread } from "../store.ts";
import { recount, shareFields } from "./blobs.ts";
import type { Sql, SqlValue } from "./database.ts";
import { dequeue, enqueue } from "./inbox.ts";
import { trackTasks } from "./jobs.ts";
import { appendEntries, copyFrom, holdsPosition, openLog, referTo } from "./log.ts";
import { projectExists } from "./projects.ts";
import { removeRequest, saveRequest } from "./requests.ts";
import { briefJson, findThread, identityJson, requireThread } from "./thread-rows.ts";

interface Tip {
  key: number;
  head: number;
  listed: number;
  tokens: number;
}

export async function createThread(sql: Sql, owner: string, thread: NewThread): Promise<number> {
  const { record, base, entries = [], inbox = [] } = thread;
  const { id, settings, projectId } = record;
  if (projectId !== null && !(await projectExists(sql, projectId)))
    throw invalidRequest(`project not found: ${projectId}`);
  const origin = spawnOriginOf(record.source);
  const kind = sourceKindOf(record.source);
  const row: Record<string, SqlValue> = {
    id,
    identity: identityJson(record),
    brief: briefJson(settings),
    settings: await shareFields(sql, settings),
    provider: settings.modelProvider,
    cwd: settings.cwd,
    source_kind: kind,
    subagent: Number(kind.startsWith("subAgent")),
    parent_id: origin?.parent_thread_id ?? null,
    root_id: origin && record.sessionId,
    edge: origin && "Open",
    name: record.name,
    preview: record.preview,
    listed: Number(origin !== null || record.preview !== "" || base?.hasUserMessage === true),
    project_id: projectId,
    git_info: record.gitInfo && JSON.stringify(record.gitInfo),
    archived: Number(record.archived),
    created_at: record.createdAtMs,
    updated_at: record.updatedAtMs,
    recency_at: record.recencyAtMs,
    head: base?.seq ?? 0,
    owner,
    epoch: FIRST_EPOCH,
  };
  const columns = Object.keys(row);
  const tip = await sql.get<Tip>(
    `INSERT INTO threads (${columns.join()}) VALUES (${columns.map(() => "?").join()})
      ON CONFLICT (id) DO NOTHING RETURNING key, head, listed, tokens`,
    ...Object.values(row),
  );
  if (!tip) throw alreadyRunning(id);
  if (base) await inherit(sql, tip.key, base);
  openLog(sql, tip.key, base?.copy ? 0 : tip.head);
  const end = { atMs: record.createdAtMs, status: "interrupted", error: null } as const;
  const closing = base?.openTurnId
    ? endOfTurn({ turnId: base.openTurnId, ...end }, { forSubagent: Boolean(record.agent) })
    : [];
  return apply(sql, id, tip, { entries: [...closing, ...entries], queued: inbox });
}

async function inherit(sql: Sql, key: number, base: NonNullable<NewThread["base"]>): Promise<void> {
  const source = await findThread(sql, base.threadId);
  if (!source || !(await holdsPosition(sql, source.key, base.seq))) {
    throw invalidRequest(`thread ${base.threadId} was reverted or deleted while it was being forked`);
  }
  await (base.copy ? copyFrom : referTo)(sql, key, source.key, base.seq);
}

/** Finds the end of a thread's log, if the lease still holds. */
export const tipOf = (sql: Sql, { threadId, epoch }: Lease): Promise<Tip | undefined> =>
  sql.get(`SELECT key, head, listed, tokens FROM threads WHERE id = ? AND epoch = ?${sql.forUpdate}`, threadId, epoch);

export async function append(sql: Sql, lease: Lease, changes: Changes): Promise<number> {
  const tip = await tipOf(sql, lease);
  if (!tip) throw new HeddleError("store_failed", `Thread ${lease.threadId} has been taken over by another writer.`);
  return apply(sql, lease.threadId, tip, changes);
}

async function apply(sql: Sql, id: string, tip: Tip, changes: Changes): Promise<number> {
  const { entries, queued = [], delivered = [], sent = [], settings } = changes;
  await appendEntries(sql, tip.key, tip.head, entries);
  for (const pending of queued) enqueue(sql, id, pending);
  for (const pendingId of delivered) dequeue(sql, tip.key, pendingId);
  for (const { to, mail } of sent) enqueue(sql, to, mail);
  for (const change of changes.requests ?? []) {
    if ("save" in change) saveRequest(sql, tip.key, change.save);
    else removeRequest(sql, change.remove);
  }
  trackTasks(sql, id, changes);

  const row = derivedColumns(tip, changes);
  if (settings) {
    const before = (await requireThread(sql, id)).settings;
    Object.assign(row, { brief: briefJson(settings), provider: settings.modelProvider, cwd: settings.cwd });
    row.settings = await shareFields(sql, settings);
    await recount(sql, before, -1);
  }
  updateColumns(sql, tip.key, row);
  return tip.head + entries.length;
}

/** The columns of a thread that follow from its entries. An indexed one is set only when it changes. */
function derivedColumns(tip: Tip, { entries, agentStatus, spending }: Changes): Record<string, SqlValue> {
  const row: Record<string, SqlValue> = entries.length ? { head: tip.head + entries.length } : {};
  const started = entries.findLast((entry) => entry.kind === "turnStarted");
  if (started) row.recency_at = started.atMs;
  const boundary = entries.findLast(
    (entry): entry is EntryOf<"turnStarted" | "turnEnded"> =>
      entry.kind === "turnStarted" || entry.kind === "turnEnded",
  );
  if (boundary) {
    row.updated_at = boundary.atMs;
    row.open_turn = boundary.kind === "turnStarted" ? boundary.turnId : null;
    row.cut_short = Number(boundary.kind === "turnEnded" && boundary.crashed === true);
  }
  const tokens = entries.reduce((sum, entry) => sum + (entry.kind === "usage" ? entry.spent : 0), 0);
  if (tokens) row.tokens = tip.tokens + tokens;
  const preview = tip.listed ? undefined : previewOf(entries);
  if (preview !== undefined) Object.assign(row, { preview, listed: 1 });
  if (agentStatus) row.agent_status = JSON.stringify(agentStatus);
  if (spending) row.spending = JSON.stringify(spending);
  return row;
}

export function updateColumns(sql: Sql, key: number, row: Record<string, SqlValue>): void {
  const assignments = Object.keys(row).map((column) => `${column} = ?`);
  if (assignments.length)
    sql.send(`UPDATE threads SET ${assignments.join()} WHERE key = ?`, ...Object.values(row), key);
}
