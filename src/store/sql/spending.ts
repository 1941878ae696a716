// What a thread's own model calls have cost.
import { invalidRequest } from "../../protocol/errors.ts";
import type { EntryOf } from "../../protocol/log.ts";
import { NO_SPENDING, type Spending, spendingOf, sum } from "../../protocol/usage.ts";
import type { TurnSpending } from "../store.ts";
import type { Sql } from "./database.ts";
import { decode, END, scan, scanTurn } from "./log.ts";

function totalOf(rows: readonly { body: string }[]): Spending {
  const entries = rows.map(({ body }): EntryOf<"usage"> => JSON.parse(body)).filter(({ spent }) => spent > 0);
  return entries.reduce(
    (total, { counts, usage, costUsd }) => sum(total, spendingOf(counts ?? usage.last, costUsd)),
    NO_SPENDING,
  );
}

/** A thread from format 1 or from a rollout has no total in its row, so its log is added up. */
export async function spendingOfThread(
  sql: Sql,
  row: { key: number; tokens: number; spending: string | null },
): Promise<Spending> {
  if (row.spending !== null) return JSON.parse(row.spending);
  if (row.tokens === 0) return NO_SPENDING;
  const logged = totalOf(await sql.all("SELECT body FROM entries WHERE log = ? AND kind = 'usage'", row.key));
  return { ...logged, totalTokens: row.tokens };
}

export async function spendingOfTurn(sql: Sql, key: number, turnId: string): Promise<TurnSpending> {
  const [start] = await scanTurn(sql, key, turnId, "kind = 'turnStarted'");
  if (!start) throw invalidRequest(`turn not found: ${turnId}`);
  const [next] = await scan(sql, key, { kinds: ["turnStarted"], from: start.seq + 1, limit: 1 });
  return {
    spending: totalOf(await scan(sql, key, { kinds: ["usage"], from: start.seq, to: next?.seq ?? END })),
    fromMs: (await decode<"turnStarted">(sql, start)).atMs,
    untilMs: next ? (await decode<"turnStarted">(sql, next)).atMs : END,
  };
}
