// A thread has one writer. These operations transfer that right, and close the turn that a lost writer left open.
import { invalidRequest } from "../../protocol/errors.ts";
import type { TurnError } from "../../protocol/items.ts";
import { endOfTurn } from "../../protocol/log.ts";
import type { AddressedMail, Claim, Lease } from "../store.ts";
import type { Owners, Sql } from "./database.ts";
import { inboxOf } from "./inbox.ts";
import { decode, newest } from "./log.ts";
import { requestsOf } from "./requests.ts";
import { spendingOfThread } from "./spending.ts";
import { recordOf, requireThread, type ThreadRow } from "./thread-rows.ts";
import { append, updateColumns } from "./writing.ts";

const ownedElsewhere = async (sql: Sql, { owner }: ThreadRow, owners: Owners): Promise<boolean> =>
  owner !== null && owner !== owners.self && (await owners.isAlive(owner, sql));

/** The row of a thread that no other living process is writing. */
export async function requireFree(sql: Sql, owners: Owners, id: string): Promise<ThreadRow> {
  const row = await requireThread(sql, id);
  if (await ownedElsewhere(sql, row, owners)) throw invalidRequest(`thread ${id} already has an active writer`);
  return row;
}

/** Whether a process died in the middle of this thread's turn. */
export const isOrphaned = async (sql: Sql, row: ThreadRow, owners: Owners): Promise<boolean> =>
  row.open_turn !== null && row.owner !== owners.self && !(await ownedElsewhere(sql, row, owners));

/** Ends an open turn. Input that was acknowledged but never reached the model joins the history. */
export async function closeOpenTurn(
  sql: Sql,
  row: ThreadRow,
  error: TurnError | null,
  finalMail?: AddressedMail,
): Promise<void> {
  const turnId = row.open_turn;
  if (turnId === null) return;
  const inputs = (await inboxOf(sql, row.key)).filter(({ kind }) => kind === "input");
  await append(
    sql,
    { threadId: row.id, epoch: row.epoch },
    {
      // When the crash came is not known; the last commit is the nearest time that is.
      entries: endOfTurn(
        { turnId, atMs: row.updated_at, status: error ? "failed" : "interrupted", error, crashed: true },
        { undelivered: inputs },
      ),
      delivered: inputs.map(({ id }) => id),
      sent: finalMail && [finalMail],
      agentStatus: error ? { errored: error.message } : "interrupted",
    },
  );
}

export async function claim(sql: Sql, owners: Owners, threadId: string): Promise<Claim> {
  const found = await requireFree(sql, owners, threadId);
  if (found.archived) throw invalidRequest(`thread ${threadId} is archived: unarchive it first`);
  await closeOpenTurn(sql, found, null);
  const epoch = found.epoch + 1;
  updateColumns(sql, found.key, { owner: owners.self, epoch });
  const row = await requireThread(sql, threadId);
  const started = await newest(sql, row.key, "turnStarted");
  const turn = started && (await decode<"turnStarted">(sql, started));
  return {
    lease: { threadId, epoch },
    spending: await spendingOfThread(sql, row),
    requests: row.cut_short === 1 ? await requestsOf(sql, row.key) : [],
    lastTurn: turn ? { id: turn.turnId, outputSchema: turn.outputSchema ?? null, cutShort: row.cut_short === 1 } : null,
    record: await recordOf(sql, row),
    inbox: await inboxOf(sql, row.key),
    head: row.head,
  };
}

export async function release(sql: Sql, { threadId, epoch }: Lease): Promise<void> {
  await sql.run("UPDATE threads SET owner = NULL, epoch = epoch + 1 WHERE id = ? AND epoch = ?", threadId, epoch);
}

export async function abandon(sql: Sql, lease: Lease, error: TurnError, finalMail?: AddressedMail): Promise<void> {
  const row = await requireThread(sql, lease.threadId);
  if (row.epoch !== lease.epoch) return;
  await closeOpenTurn(sql, row, error, finalMail);
  await release(sql, lease);
}
