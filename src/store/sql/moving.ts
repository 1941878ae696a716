// Copying one store's threads into another, row by row, so that nothing about them changes.
import { reshare } from "./blobs.ts";
import type { Database, Owners, Sql, SqlValue } from "./database.ts";
import { enqueue, inboxOf } from "./inbox.ts";
import { insert, openLog, scan } from "./log.ts";
import { requestsOf, saveRequest } from "./requests.ts";
import { STAGED } from "./staging.ts";
import { findThread } from "./thread-rows.ts";

export interface MoveReport {
  moved: number;
  alreadyThere: number;
  /** The roots of the trees that were skipped, because a server is running them. */
  inUse: string[];
}

type Row = Record<string, SqlValue> & { key: number; id: string; owner: string | null; settings: string };

const ENTRIES_AT_ONCE = 256;

/** Returns the row's new key. */
async function insertRow(to: Sql, table: string, { key: _, ...row }: Record<string, SqlValue>): Promise<number> {
  const columns = Object.keys(row);
  const inserted = await to.get<{ key: number }>(
    `INSERT INTO ${table} (${columns.join()}) VALUES (${columns.map(() => "?").join()}) RETURNING key`,
    ...Object.values(row),
  );
  return inserted?.key as number;
}

async function copyProjects(from: Sql, to: Sql): Promise<void> {
  to.lock("projects");
  let position = (await to.get<{ last: number | null }>("SELECT max(position) AS last FROM projects"))?.last ?? 0;
  for (const project of await from.all<Row>("SELECT * FROM projects ORDER BY position")) {
    if (await to.get("SELECT 1 FROM projects WHERE id = ?", project.id)) continue;
    await insertRow(to, "projects", { ...project, position: ++position });
  }
  for (const { key, project_id } of await from.all<{ key: string; project_id: string }>("SELECT * FROM project_keys"))
    to.send("INSERT INTO project_keys (key, project_id) VALUES (?, ?) ON CONFLICT DO NOTHING", key, project_id);
}

async function copyRows(from: Sql, to: Sql, table: string, column: string, id: string): Promise<void> {
  for (const row of await from.all<Record<string, SqlValue>>(`SELECT * FROM ${table} WHERE ${column} = ?`, id)) {
    const columns = Object.keys(row);
    to.send(
      `INSERT INTO ${table} (${columns.join()}) VALUES (${columns.map(() => "?").join()})`,
      ...Object.values(row),
    );
  }
}

/** A fork gets a copy of what it shared with its source, so that each tree can move alone. */
async function copyThread(from: Sql, to: Sql, thread: Row): Promise<void> {
  const settings = await reshare(from, to, thread.settings);
  const key = await insertRow(to, "threads", { ...thread, owner: null, settings });
  openLog(to, key, 0);
  for (let next: number | undefined = 1; next !== undefined; ) {
    const rows = await scan(from, thread.key, { from: next, limit: ENTRIES_AT_ONCE });
    for (const row of rows) insert(to, key, { ...row, body: await reshare(from, to, row.body) });
    // Waiting for an answer keeps a long history from piling up in memory.
    await to.get("SELECT 1");
    const last = rows.at(-1);
    next = last && last.seq + 1;
  }
  for (const pending of await inboxOf(from, thread.key)) enqueue(to, thread.id, pending);
  for (const { decision, ...request } of await requestsOf(from, thread.key)) saveRequest(to, key, request, decision);
  await copyRows(from, to, "tasks", "owner_id", thread.id);
  await copyRows(from, to, "steps", "job_id", thread.id);
}

/** Each tree arrives whole or not at all, and one that is there already is left alone. The source is not changed. */
export async function moveThreads(source: Database, isAlive: Owners["isAlive"], target: Database): Promise<MoveReport> {
  const report: MoveReport = { moved: 0, alreadyThere: 0, inUse: [] };
  const roots = await source.read(async (from) => {
    await target.write((to) => copyProjects(from, to));
    return from.all<{ root: string }>(
      "SELECT coalesce(root_id, id) AS root FROM threads WHERE id NOT LIKE ? GROUP BY root ORDER BY min(key)",
      `${STAGED}%`,
    );
  });
  for (const { root } of roots) {
    await source.read(async (from) => {
      const tree = await from.all<Row>("SELECT * FROM threads WHERE id = ? OR root_id = ? ORDER BY key", root, root);
      for (const owner of new Set(tree.map((thread) => thread.owner)))
        if (owner !== null && (await isAlive(owner, from))) return void report.inUse.push(root);
      const isNew = await target.write(async (to) => {
        for (const { id } of tree) if (await findThread(to, id)) return false;
        for (const thread of tree) await copyThread(from, to, thread);
        return true;
      });
      report[isNew ? "moved" : "alreadyThere"] += tree.length;
    });
  }
  return report;
}
