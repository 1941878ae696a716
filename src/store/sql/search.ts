// Finding threads by what was said in them. The engine's index narrows the messages; they are checked here.
import { wordsOf } from "../../protocol/items.ts";
import type { EntryOf } from "../../protocol/log.ts";
import type { Store, ThreadQuery } from "../store.ts";
import { withoutImages } from "./blobs.ts";
import { pageSize } from "./cursors.ts";
import type { Database, Sql } from "./database.ts";
import { pageOfThreads, selection } from "./listing.ts";
import { SUMMARY_COLUMNS, type SummaryRow, summaryOf } from "./thread-rows.ts";

const SNIPPET_MARGIN = 60;
const MAX_PATTERN_CHARS = 32;

export const IS_MESSAGE = "item_type IN ('userMessage', 'agentMessage')";

const wordsOfEntry = (body: string): string => wordsOf((JSON.parse(withoutImages(body)) as EntryOf<"item">).item);

/** Indexing takes up to 5 µs a character, inside a write. A longer message is scanned by each search instead. */
const MAX_INDEXED_CHARS = 16 * 1024;
/** What the index holds for such a message. No other can hold it, since all others are in lower case. */
export const UNINDEXED = "BIG";

/** The text that an engine indexes for a message's entry. */
export const indexedTextOf = (body: string): string =>
  body.length > MAX_INDEXED_CHARS ? UNINDEXED : wordsOfEntry(body).toLowerCase();

/**
 * A pattern that a case-blind LIKE is sure to find in the JSON of a message that holds the term: its longest stretch of
 * letters and digits that no escape hides. Not i or k, which are also the lower case of letters beyond ASCII.
 */
export function scanPatternOf(term: string): string {
  const parts = term.slice(0, MAX_PATTERN_CHARS).split(/[^a-hjl-z\d ]/);
  return `%${parts.reduce((longest, part) => (part.length > longest.length ? part : longest))}%`;
}

async function snippetAmong(sql: Sql, entryIds: string, term: string): Promise<string | undefined> {
  for (const id of entryIds
    .split(",")
    .map(Number)
    .sort((a, b) => a - b)) {
    const entry = await sql.get<{ body: string }>("SELECT body FROM entries WHERE id = ?", id);
    const words = entry ? wordsOfEntry(entry.body) : "";
    const at = words.toLowerCase().indexOf(term);
    if (at < 0) continue;
    const [from, to] = [Math.max(at - SNIPPET_MARGIN, 0), at + term.length + SNIPPET_MARGIN];
    // A cut may fall inside a surrogate pair, and strict JSON parsers refuse half of one.
    const snippet = words
      .slice(from, to)
      .replace(/\p{Surrogate}/gu, "")
      .replace(/\s+/g, " ");
    return `${from > 0 ? "..." : ""}${snippet}${to < words.length ? "..." : ""}`;
  }
  return undefined;
}

export async function search(
  sql: Sql,
  database: Database,
  given: string,
  query: ThreadQuery,
): ReturnType<Store["search"]> {
  const term = given.toLowerCase();
  const candidates = database.mayHold(term);
  const { text, values, order } = selection(database, query);
  const threads = await sql.all<{ key: number; entry_ids: string }>(
    `SELECT key, entry_ids FROM (
      SELECT thread, string_agg(CAST(entries.id AS TEXT), ',') AS entry_ids
      FROM entries JOIN segments ON segments.log = entries.log AND seq BETWEEN lo AND hi
      WHERE entries.id IN (${candidates.text}) GROUP BY thread
    ) AS hits JOIN threads ON key = thread WHERE ${text} ORDER BY ${order}`,
    ...candidates.values,
    ...values,
  );
  const hits: (SummaryRow & { snippet: string })[] = [];
  for (const { key, entry_ids } of threads) {
    const snippet = await snippetAmong(sql, entry_ids, term);
    if (snippet === undefined) continue;
    const row = await sql.get<SummaryRow>(`SELECT ${SUMMARY_COLUMNS} FROM threads WHERE key = ?`, key);
    if (row && hits.push({ ...row, snippet }) > pageSize(query)) break;
  }
  const page = pageOfThreads(hits, query);
  return { ...page, data: page.data.map((row) => ({ thread: summaryOf(row), snippet: row.snippet })) };
}
