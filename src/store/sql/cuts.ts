// Where in a thread's history a fork or revert cuts.
import { invalidRequest } from "../../protocol/errors.ts";
import type { ForkCut, ForkPoint } from "../store.ts";
import type { Sql } from "./database.ts";
import { type EntryRow, newest, scan, scanTurn } from "./log.ts";
import { requireThread, usageAt } from "./thread-rows.ts";

async function boundsOf(sql: Sql, key: number, turnId: string): Promise<{ start: number; end: number | undefined }> {
  const [start, end] = await scanTurn(sql, key, turnId, "kind <> 'item'");
  if (!start) throw invalidRequest(`turn not found: ${turnId}`);
  return { start: start.seq, end: end?.seq };
}

export const seqBeforeTurn = async (sql: Sql, key: number, turnId: string): Promise<number> =>
  (await boundsOf(sql, key, turnId)).start - 1;

async function turnOpenAt(sql: Sql, key: number, seq: number): Promise<EntryRow | undefined> {
  const [last] = await scan(sql, key, { kinds: ["turnStarted", "turnEnded"], to: seq, backwards: true, limit: 1 });
  return last?.kind === "turnStarted" ? last : undefined;
}

const userMessages = (sql: Sql, key: number, limit: number, to?: number): Promise<EntryRow[]> =>
  scan(sql, key, { kinds: ["item"], itemType: "userMessage", limit, to });

async function seqOf(sql: Sql, key: number, head: number, cut: ForkCut): Promise<number> {
  switch (cut.type) {
    case "now":
      return head;
    case "beforeTurn":
      return seqBeforeTurn(sql, key, cut.turnId);
    case "afterTurn": {
      const { end } = await boundsOf(sql, key, cut.turnId);
      if (end === undefined) throw invalidRequest(`lastTurnId ${cut.turnId} is an in-progress turn`);
      return end;
    }
    case "beforeUserMessage": {
      const messages = await userMessages(sql, key, cut.index + 1);
      const message = messages[cut.index];
      if (!message) return ((await turnOpenAt(sql, key, head))?.seq ?? head + 1) - 1;
      const steers = messages[cut.index - 1]?.turn_id === message.turn_id;
      return (steers ? message : ((await newest(sql, key, "turnStarted", message.seq)) ?? message)).seq - 1;
    }
  }
}

export async function forkPoint(sql: Sql, threadId: string, cut: ForkCut): Promise<ForkPoint> {
  const { key, head } = await requireThread(sql, threadId);
  // A position may lie in the gap that a revert left; the point is the last entry at or before it.
  const [last] = await scan(sql, key, { to: await seqOf(sql, key, head, cut), backwards: true, limit: 1 });
  const seq = last?.seq ?? 0;
  return {
    threadId,
    seq,
    openTurnId: (await turnOpenAt(sql, key, seq))?.turn_id ?? null,
    lastTurnId: (await newest(sql, key, "turnStarted", seq))?.turn_id ?? null,
    usage: await usageAt(sql, key, seq),
    hasUserMessage: (await userMessages(sql, key, 1, seq)).length > 0,
  };
}
