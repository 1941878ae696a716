// Approvals that wait for a person.
import type { Decision, PendingRequest, StoredRequest } from "../../protocol/pending.ts";
import type { Sql } from "./database.ts";

interface Row {
  body: string;
  decision: Decision | null;
}

/** A request that is asked again keeps a decision that has been stored meanwhile. */
export const saveRequest = (sql: Sql, key: number, request: PendingRequest, decision: Decision | null = null): void =>
  sql.send(
    "INSERT INTO requests (id, thread, asked_at, body, decision) VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
    request.id,
    key,
    request.askedAtMs,
    JSON.stringify(request),
    decision,
  );

export const removeRequest = (sql: Sql, id: string): void => sql.send("DELETE FROM requests WHERE id = ?", id);

export const removeRequestsOf = (sql: Sql, key: number): void => sql.send("DELETE FROM requests WHERE thread = ?", key);

export async function requestsOf(sql: Sql, key: number): Promise<StoredRequest[]> {
  const rows = await sql.all<Row>("SELECT body, decision FROM requests WHERE thread = ?", key);
  return rows.map(({ body, decision }) => ({ ...JSON.parse(body), decision }));
}

export async function openRequests(sql: Sql, treeOrThreadId: string | null): Promise<PendingRequest[]> {
  const rows = await sql.all<Row>(
    `SELECT body FROM requests JOIN threads ON threads.key = thread
      WHERE decision IS NULL AND archived = 0 AND coalesce(edge, '') <> 'Closed'
      ${treeOrThreadId ? "AND (threads.id = ? OR root_id = ?)" : ""} ORDER BY asked_at, requests.id`,
    ...(treeOrThreadId ? [treeOrThreadId, treeOrThreadId] : []),
  );
  return rows.map(({ body }) => JSON.parse(body));
}

export const decideRequest = async (sql: Sql, id: string, decision: Decision): Promise<boolean> =>
  (await sql.run("UPDATE requests SET decision = ? WHERE id = ? AND decision IS NULL", decision, id)) > 0;

export const decidedRequests = (sql: Sql): Promise<{ id: string; decision: Decision }[]> =>
  sql.all("SELECT id, decision FROM requests WHERE decision IS NOT NULL");
