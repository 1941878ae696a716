// Keyed tasks and the steps of jobs. A task changes only in the commit of its agent's mail or of a turn's end.
import type { AgentStatus } from "../../protocol/agents.ts";
import { type JobSummary, jobNameOf, type Task, type TaskClaim } from "../../protocol/jobs.ts";
import type { LogEntry } from "../../protocol/log.ts";
import { spawnOriginOf, type ThreadIdentity } from "../../protocol/thread.ts";
import type { Changes } from "../store.ts";
import type { Sql } from "./database.ts";

function open(sql: Sql, agentId: string, { ownerId, key, fingerprint, attempt, callId }: TaskClaim): void {
  // An agent has one open task, or the end of a turn would answer two.
  sql.send("UPDATE tasks SET status = 'interrupted' WHERE agent_id = ? AND status = 'open'", agentId);
  sql.send(
    `INSERT INTO tasks (owner_id, key, fingerprint, attempt, call_id, agent_id, status, turns)
      VALUES (?, ?, ?, ?, ?, ?, 'open', '')
      ON CONFLICT (owner_id, key) DO UPDATE SET attempt = excluded.attempt, call_id = excluded.call_id,
        agent_id = excluded.agent_id, status = 'open', outcome = NULL`,
    ownerId,
    key,
    fingerprint,
    attempt,
    callId,
    agentId,
  );
}

function outcomeOf(status: AgentStatus, crashed: boolean): [Task["status"], string | null] {
  if (typeof status === "string") return [crashed ? "open" : "interrupted", null];
  return "completed" in status ? ["completed", status.completed ?? ""] : ["failed", status.errored];
}

/** A later call with the same task wants it done again, so a default key lasts only as long as its call is unanswered. */
function forgetAnswered(sql: Sql, ownerId: string, entry: LogEntry): void {
  if (entry.kind === "item" && entry.item.type === "dynamicToolCall" && entry.item.success !== null)
    sql.send("DELETE FROM tasks WHERE owner_id = ? AND call_id = ?", ownerId, entry.item.id);
  else if (entry.kind === "turnEnded" && !entry.crashed)
    sql.send("DELETE FROM tasks WHERE owner_id = ? AND call_id IS NOT NULL", ownerId);
}

/** Brings the tasks up to date with what a thread is committing. */
export function trackTasks(sql: Sql, threadId: string, { entries, queued = [], agentStatus }: Changes): void {
  for (const pending of queued) if (pending.kind === "mail" && pending.task) open(sql, threadId, pending.task);
  for (const entry of entries) forgetAnswered(sql, threadId, entry);
  const end = agentStatus && entries.findLast((entry) => entry.kind === "turnEnded");
  if (!agentStatus || !end) return;
  sql.send(
    "UPDATE tasks SET status = ?, outcome = ?, turns = turns || ? WHERE agent_id = ? AND status = 'open'",
    ...outcomeOf(agentStatus, end.crashed === true),
    `${threadId}/${end.turnId} `,
    threadId,
  );
}

export async function readTask(sql: Sql, ownerId: string, key: string): Promise<Task | null> {
  type Row = Pick<Task, "fingerprint" | "attempt" | "status"> & { outcome: string | null; turns: string };
  const row = await sql.get<Row & { identity: string }>(
    `SELECT fingerprint, attempt, status, outcome, turns, identity FROM tasks JOIN threads ON threads.id = agent_id
      WHERE owner_id = ? AND tasks.key = ?`,
    ownerId,
    key,
  );
  if (!row) return null;
  const { id, source, agent }: ThreadIdentity = JSON.parse(row.identity);
  return {
    fingerprint: row.fingerprint,
    attempt: row.attempt,
    threadId: id,
    path: spawnOriginOf(source)?.agent_path ?? "",
    branch: agent?.worktree?.branch ?? null,
    status: row.status,
    text: row.outcome,
    turns: Array.from(row.turns.matchAll(/(\S+)\/(\S+)/g), ([, threadId = "", turnId = ""]) => ({ threadId, turnId })),
  };
}

export async function adoptTask(sql: Sql, ownerId: string, key: string, callId: string): Promise<Task | null> {
  await sql.run("UPDATE tasks SET call_id = ? WHERE owner_id = ? AND key = ?", callId, ownerId, key);
  return readTask(sql, ownerId, key);
}

export const readStep = async (sql: Sql, jobId: string, key: string): Promise<string | null> =>
  (await sql.get<{ result: string }>("SELECT result FROM steps WHERE job_id = ? AND key = ?", jobId, key))?.result ??
  null;

export const saveStep = (sql: Sql, jobId: string, key: string, result: string): void =>
  sql.send("INSERT INTO steps (job_id, key, result) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", jobId, key, result);

export function deleteTasksAndSteps(sql: Sql, threadId: string): void {
  sql.send("DELETE FROM tasks WHERE owner_id = ?", threadId);
  sql.send("DELETE FROM tasks WHERE agent_id = ?", threadId);
  sql.send("DELETE FROM steps WHERE job_id = ?", threadId);
}

export async function listJobs(sql: Sql): Promise<JobSummary[]> {
  const roots = await sql.all<{ identity: string; cwd: string }>(
    "SELECT identity, cwd FROM threads WHERE source_kind = 'unknown' AND archived = 0 ORDER BY key DESC",
  );
  const jobs: JobSummary[] = [];
  for (const { identity, cwd } of roots) {
    const { id, source, createdAtMs }: ThreadIdentity = JSON.parse(identity);
    const name = jobNameOf(source);
    if (name === null) continue;
    const tasks = { open: 0, completed: 0, failed: 0, interrupted: 0 };
    const counts = await sql.all<{ status: Task["status"]; count: number }>(
      "SELECT status, count(*) AS count FROM tasks WHERE owner_id = ? GROUP BY status",
      id,
    );
    for (const { status, count } of counts) tasks[status] = count;
    const steps = await sql.get<{ count: number }>("SELECT count(*) AS count FROM steps WHERE job_id = ?", id);
    jobs.push({ name, threadId: id, cwd, createdAtMs, tasks, steps: steps?.count ?? 0 });
  }
  return jobs;
}
