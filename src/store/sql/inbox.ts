// Input and mail that is acknowledged but not yet in a thread's history.
import type { Pending } from "../../protocol/log.ts";
import type { AddressedMail } from "../store.ts";
import type { Sql } from "./database.ts";

/** Mail to a thread that has been deleted is dropped. */
export const enqueue = (sql: Sql, to: string, pending: Pending): void =>
  sql.send(
    "INSERT INTO inbox (thread, id, wakes, body) SELECT key, ?, ?, ? FROM threads WHERE id = ?",
    pending.id,
    Number(pending.kind === "mail" && pending.wakes),
    JSON.stringify(pending),
    to,
  );

export const dequeue = (sql: Sql, key: number, id: string): void =>
  sql.send("DELETE FROM inbox WHERE thread = ? AND id = ?", key, id);

export const isQueued = async (sql: Sql, key: number, id: string): Promise<boolean> =>
  (await sql.get("SELECT position FROM inbox WHERE thread = ? AND id = ?", key, id)) !== undefined;

export async function inboxOf(sql: Sql, key: number): Promise<Pending[]> {
  const rows = await sql.all<{ body: string }>("SELECT body FROM inbox WHERE thread = ? ORDER BY position", key);
  return rows.map(({ body }) => JSON.parse(body));
}

export async function mailOfTree(sql: Sql, rootId: string): Promise<AddressedMail[]> {
  const rows = await sql.all<{ id: string; body: string }>(
    "SELECT threads.id, body FROM inbox JOIN threads ON key = thread WHERE threads.id = ? OR root_id = ? ORDER BY position",
    rootId,
    rootId,
  );
  return rows.flatMap(({ id, body }) => {
    const mail: Pending = JSON.parse(body);
    return mail.kind === "mail" ? [{ to: id, mail }] : [];
  });
}
