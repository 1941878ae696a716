// Projects: named, ordered groups of threads.
import { isDeepStrictEqual } from "node:util";
import { invalidParams } from "../../protocol/errors.ts";
import { toSeconds } from "../../protocol/items.ts";
import type { Project, ProjectFields, Store } from "../store.ts";
import { pageOf, pageSize, positionOf } from "./cursors.ts";
import type { Sql } from "./database.ts";

interface ProjectRow {
  key: number;
  id: string;
  fields: string;
  position: number;
  created_at: number;
  updated_at: number;
  recency: number;
}

type Result<Operation extends keyof Store> = ReturnType<Store[Operation]>;

const ROWS = `(SELECT projects.*, coalesce(
  (SELECT max(recency_at) FROM threads WHERE project_id = projects.id AND archived = 0), 0) AS recency FROM projects) AS listed`;

const projectOf = (row: ProjectRow): Project => ({
  id: row.id,
  ...(JSON.parse(row.fields) as ProjectFields),
  createdAt: toSeconds(row.created_at),
  updatedAt: toSeconds(row.updated_at),
  recencyAt: toSeconds(row.recency) || null,
});

const findRow = (sql: Sql, id: string): Promise<ProjectRow | undefined> =>
  sql.get(`SELECT * FROM ${ROWS} WHERE id = ?`, id);

async function requireRow(sql: Sql, id: string): Promise<ProjectRow> {
  const row = await findRow(sql, id);
  if (!row) throw invalidParams(`project not found: ${id}`);
  return row;
}

const END_POSITION = "(SELECT coalesce(max(position), 0) + 1 FROM projects)";

export const projectExists = async (sql: Sql, id: string): Promise<boolean> =>
  (await sql.get("SELECT 1 FROM projects WHERE id = ?", id)) !== undefined;

export async function readProject(sql: Sql, id: string): Result<"readProject"> {
  const row = await findRow(sql, id);
  return row ? projectOf(row) : null;
}

export async function createProject(
  sql: Sql,
  ...[{ id, ...fields }, idempotencyKey, threadIds]: Parameters<Store["createProject"]>
): Result<"createProject"> {
  const earlier = await sql.get<{ project_id: string }>(
    "SELECT project_id FROM project_keys WHERE key = ?",
    idempotencyKey,
  );
  if (earlier) {
    const project = await readProject(sql, earlier.project_id);
    if (!project) throw invalidParams(`idempotencyKey refers to a deleted project: ${idempotencyKey}`);
    return { project, created: false };
  }
  const now = Date.now();
  await sql.run("INSERT INTO project_keys (key, project_id) VALUES (?, ?)", idempotencyKey, id);
  await sql.run(
    `INSERT INTO projects (id, fields, position, created_at, updated_at) VALUES (?, ?, ${END_POSITION}, ?, ?)`,
    id,
    JSON.stringify(fields),
    now,
    now,
  );
  for (const threadId of threadIds) {
    const joined = await sql.run("UPDATE threads SET project_id = ? WHERE id = ?", id, threadId);
    if (!joined) throw invalidParams(`thread not found: ${threadId}`);
  }
  return { project: projectOf(await requireRow(sql, id)), created: true };
}

export async function updateProject(sql: Sql, id: string, patch: Partial<ProjectFields>): Result<"updateProject"> {
  const before: ProjectFields = JSON.parse((await requireRow(sql, id)).fields);
  const { name = before.name, roots = before.roots, metadata = before.metadata } = patch;
  const after = { name, roots, metadata };
  const changed = !isDeepStrictEqual(after, before);
  if (changed)
    await sql.run("UPDATE projects SET fields = ?, updated_at = ? WHERE id = ?", JSON.stringify(after), Date.now(), id);
  return { project: projectOf(await requireRow(sql, id)), changed };
}

export async function moveProject(sql: Sql, id: string, beforeId: string | null): Result<"moveProject"> {
  if (id === beforeId) throw invalidParams("a project cannot be moved before itself");
  const { position } = await requireRow(sql, id);
  const target = beforeId === null ? null : await requireRow(sql, beforeId);
  const next = await sql.get<{ id: string }>(
    "SELECT id FROM projects WHERE position > ? ORDER BY position LIMIT 1",
    position,
  );
  if ((next?.id ?? null) === beforeId) return { changed: false };
  if (target) await sql.run("UPDATE projects SET position = position + 1 WHERE position >= ?", target.position);
  await sql.run(
    `UPDATE projects SET position = coalesce(?, ${END_POSITION}), updated_at = ? WHERE id = ?`,
    target?.position ?? null,
    Date.now(),
    id,
  );
  return { changed: true };
}

export async function deleteProject(sql: Sql, id: string): Result<"deleteProject"> {
  await requireRow(sql, id);
  await sql.run("DELETE FROM projects WHERE id = ?", id);
  const freed = await sql.all<{ id: string }>(
    "UPDATE threads SET project_id = NULL WHERE project_id = ? RETURNING id",
    id,
  );
  return freed.map((thread) => thread.id);
}

export async function listProjects(sql: Sql, query: Parameters<Store["listProjects"]>[0]): Result<"listProjects"> {
  const column = query.sortKey === "recencyAt" ? "recency" : "position";
  const ascending = (query.sortDirection ?? (column === "position" ? "asc" : "desc")) === "asc";
  const [direction, beyond, start] = ascending ? ["ASC", ">", -1] : ["DESC", "<", Number.MAX_SAFE_INTEGER];
  const at = positionOf(column, query.cursor, 2)?.at ?? [start, start];
  const rows = await sql.all<ProjectRow>(
    `SELECT * FROM ${ROWS} WHERE (${column}, key) ${beyond} (?, ?) ORDER BY ${column} ${direction}, key ${direction} LIMIT ?`,
    ...at,
    pageSize(query) + 1,
  );
  const page = pageOf(column, rows, pageSize(query), (row) => [row[column], row.key]);
  return { ...page, data: page.data.map(projectOf) };
}
