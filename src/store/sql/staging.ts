// A long history is written in many commits under a hidden id, and becomes a thread in one.
import { randomUUID } from "node:crypto";
import type { ThreadRecord } from "../../protocol/thread.ts";
import { FIRST_EPOCH, type ForkPoint, type Lease } from "../store.ts";
import { deleteThreads } from "./changing.ts";
import { forkPoint } from "./cuts.ts";
import type { Owners, Sql } from "./database.ts";
import { findThread } from "./thread-rows.ts";
import { createThread } from "./writing.ts";

/** No thread's id starts like this, and the second string is the first that sorts after all that do. */
export const [STAGED, PAST_STAGED] = ["staged", "stagee"];
/** A value of `listed` that no listing selects, and that appending a user's message leaves alone. */
const NEVER_LISTED = 2;

export async function stage(
  sql: Sql,
  owners: Owners,
  record: ThreadRecord,
  base?: Pick<ForkPoint, "threadId" | "seq">,
): Promise<Lease> {
  sql.lock("staging");
  const others = await sql.all<{ id: string; owner: string }>(
    "SELECT id, owner FROM threads WHERE id > ? AND id < ? AND owner <> ?",
    STAGED,
    PAST_STAGED,
    owners.self,
  );
  for (const { id, owner } of others) if (!(await owners.isAlive(owner, sql))) await deleteThreads(sql, owners, [id]);

  const id = STAGED + randomUUID();
  await createThread(sql, owners.self, {
    record: { ...record, id, source: "unknown", projectId: null },
    base: base && { ...base, openTurnId: null, lastTurnId: null, usage: null, hasUserMessage: false },
  });
  await sql.run("UPDATE threads SET listed = ? WHERE id = ?", NEVER_LISTED, id);
  return { threadId: id, epoch: FIRST_EPOCH };
}

export async function publish(sql: Sql, owners: Owners, { threadId }: Lease, record: ThreadRecord): Promise<boolean> {
  sql.lock("staging");
  const vacant = !(await findThread(sql, record.id));
  if (vacant) {
    await createThread(sql, owners.self, { record, base: await forkPoint(sql, threadId, { type: "now" }) });
    await sql.run(
      `UPDATE threads SET owner = NULL, epoch = epoch + 1,
        (tokens, agent_status, cut_short) = (SELECT tokens, agent_status, cut_short FROM threads WHERE id = ?) WHERE id = ?`,
      threadId,
      record.id,
    );
  }
  await deleteThreads(sql, owners, [threadId]);
  return vacant;
}
