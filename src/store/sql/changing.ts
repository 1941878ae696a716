// Changes to a stored thread that do not come from its session.
import { invalidRequest } from "../../protocol/errors.ts";
import type { ThreadSummary } from "../../protocol/thread.ts";
import type { ThreadPatch } from "../store.ts";
import { recount } from "./blobs.ts";
import { seqBeforeTurn } from "./cuts.ts";
import type { Owners, Sql, SqlValue } from "./database.ts";
import { deleteTasksAndSteps } from "./jobs.ts";
import { openLog, truncate } from "./log.ts";
import { closeOpenTurn, requireFree } from "./ownership.ts";
import { projectExists } from "./projects.ts";
import { removeRequestsOf } from "./requests.ts";
import { requireThread, summaryOf } from "./thread-rows.ts";
import { updateColumns } from "./writing.ts";

export async function update(sql: Sql, id: string, { name, projectId, gitInfo }: ThreadPatch): Promise<ThreadSummary> {
  const row = await requireThread(sql, id);
  const columns: Record<string, SqlValue> = {};
  if (name !== undefined) {
    if (row.archived) throw invalidRequest(`thread ${id} is archived: unarchive it to rename it`);
    columns.name = name;
  }
  if (projectId && !(await projectExists(sql, projectId))) throw invalidRequest(`project not found: ${projectId}`);
  if (projectId !== undefined) columns.project_id = projectId;
  if (gitInfo) {
    const merged = { sha: null, branch: null, originUrl: null, ...summaryOf(row).gitInfo, ...gitInfo };
    columns.git_info = Object.values(merged).some((value) => value !== null) ? JSON.stringify(merged) : null;
  }
  updateColumns(sql, row.key, columns);
  return summaryOf({ ...row, ...columns });
}

export async function revert(sql: Sql, owners: Owners, id: string, beforeTurnId: string): Promise<void> {
  const { key, head } = await requireFree(sql, owners, id);
  await truncate(sql, key, await seqBeforeTurn(sql, key, beforeTurnId));
  openLog(sql, key, head);
  removeRequestsOf(sql, key);
  updateColumns(sql, key, { open_turn: null, cut_short: 0 });
}

export async function setArchived(sql: Sql, owners: Owners, ids: string[], archived: boolean): Promise<void> {
  for (const id of ids) {
    const row = await requireFree(sql, owners, id);
    if (row.archived === Number(archived)) continue;
    await closeOpenTurn(sql, row, null);
    // A session that was being loaded meanwhile loses its right to write.
    updateColumns(sql, row.key, { archived: Number(archived), owner: null, epoch: row.epoch + 1 });
  }
}

export async function deleteThreads(sql: Sql, owners: Owners, ids: string[]): Promise<void> {
  for (const id of ids) {
    const { key, settings } = await requireFree(sql, owners, id);
    await truncate(sql, key, 0);
    await recount(sql, settings, -1);
    await sql.run("DELETE FROM inbox WHERE thread = ?", key);
    removeRequestsOf(sql, key);
    deleteTasksAndSteps(sql, id);
    await sql.run("DELETE FROM threads WHERE key = ?", key);
  }
}
