// Which process may write a tree. An engine may run a tree's new owner while the old one, paused, still thinks that it
// is; so each owner brings a higher epoch, and every write checks whose epoch is the newest.
import { HeddleError } from "../../protocol/errors.ts";
import type { Sql } from "../sql/database.ts";

/** Holds the tree's row until the transaction ends, so that no new owner can come between the check and the commit. */
export async function checkFence(sql: Sql, self: string, threadId: string): Promise<void> {
  const tree = await sql.get<{ owner: string | null }>(
    "SELECT owner FROM trees WHERE id = coalesce((SELECT root_id FROM threads WHERE id = ?), ?) FOR SHARE",
    threadId,
    threadId,
  );
  if (tree && tree.owner !== self)
    throw new HeddleError("store_failed", `Thread ${threadId} has been taken over by another node.`);
}

export const epochOf = async (sql: Sql, treeId: string): Promise<number> =>
  (await sql.get<{ epoch: number }>("SELECT epoch FROM trees WHERE id = ?", treeId))?.epoch ?? 0;

/** Records an owner if its epoch is the highest yet, and ends every lease in the tree. Returns whether it did. */
export async function takeTree(sql: Sql, self: string, treeId: string, epoch: number): Promise<boolean> {
  const taken = await sql.run(
    `INSERT INTO trees (id, epoch, owner) VALUES (?, ?, ?)
      ON CONFLICT (id) DO UPDATE SET epoch = excluded.epoch, owner = excluded.owner WHERE trees.epoch < excluded.epoch`,
    treeId,
    epoch,
    self,
  );
  if (!taken) return false;
  sql.send(
    "UPDATE threads SET owner = NULL, epoch = epoch + 1 WHERE (id = ? OR root_id = ?) AND owner IS NOT NULL",
    treeId,
    treeId,
  );
  return true;
}

/** Returns true if nothing is stored of the tree, which is then forgotten. */
export async function leaveTree(sql: Sql, treeId: string, epoch: number): Promise<boolean> {
  sql.send("UPDATE trees SET owner = NULL WHERE id = ? AND epoch = ?", treeId, epoch);
  const forgotten = await sql.run(
    "DELETE FROM trees WHERE id = ? AND epoch = ? AND NOT EXISTS (SELECT 1 FROM threads WHERE threads.id = trees.id)",
    treeId,
    epoch,
  );
  return forgotten > 0;
}

/** Which of the given trees this process does not own. */
export async function lostTrees(sql: Sql, self: string, treeIds: string[]): Promise<string[]> {
  const rows = await sql.all<{ held: string }>(
    `SELECT held FROM json_array_elements_text(?) AS held
      WHERE NOT EXISTS (SELECT 1 FROM trees WHERE id = held AND owner = ?)`,
    JSON.stringify(treeIds),
    self,
  );
  return rows.map(({ held }) => held);
}
