// A trigram index of messages. It is filled after the commits that users wait for; a search reads what it lacks.
import type { Fragment, Sql } from "../sql/database.ts";
import { IS_MESSAGE, indexedTextOf, scanPatternOf, UNINDEXED } from "../sql/search.ts";

const ENTRIES_PER_STEP = 1024;
const CHARACTERS_PER_STEP = 64 * 1024;
/** Text with many distinct trigrams, such as Chinese or base64, takes ten times as long as prose. */
const STEP_MS = 10;
const MAX_TRIGRAMS = 32;

/** Indexes a few milliseconds' worth of messages, and says whether more are waiting. */
export async function indexSome(sql: Sql): Promise<boolean> {
  const pending = await sql.all<{ id: number; is_message: number | null }>(
    `SELECT id, ${IS_MESSAGE} AS is_message FROM entries
      WHERE id > (SELECT entry_id FROM message_index_progress) ORDER BY id LIMIT ${ENTRIES_PER_STEP}`,
  );
  const deadlineMs = performance.now() + STEP_MS;
  let [characters, done] = [0, 0];
  for (const { id, is_message } of pending) {
    done = id;
    const entry = is_message ? await sql.get<{ body: string }>("SELECT body FROM entries WHERE id = ?", id) : undefined;
    if (!entry) continue;
    const words = indexedTextOf(entry.body);
    await sql.run(
      "INSERT INTO message_index (rowid, words) VALUES (CAST(? AS INTEGER), ?)",
      id,
      words.replaceAll("\0", " "),
    );
    characters += words.length;
    if (characters > CHARACTERS_PER_STEP || performance.now() > deadlineMs) break;
  }
  if (done) await sql.run("UPDATE message_index_progress SET entry_id = ?", done);
  return pending.length === ENTRIES_PER_STEP || done !== (pending.at(-1)?.id ?? 0);
}

export function mayHold(term: string): Fragment {
  const pattern = scanPatternOf(term);
  const scan = `SELECT id FROM entries WHERE ${IS_MESSAGE} AND body LIKE ?`;
  const characters = [...term.replaceAll("\0", " ")].slice(0, MAX_TRIGRAMS + 2);
  const trigrams = characters.slice(2).map((_, at) => characters.slice(at, at + 3).join(""));
  if (trigrams.length === 0) return { text: scan, values: [pattern] };
  return {
    text: `SELECT rowid FROM message_index WHERE message_index MATCH ? UNION ALL
      ${scan} AND id > (SELECT entry_id FROM message_index_progress) UNION ALL
      SELECT id FROM entries WHERE id IN (SELECT rowid FROM message_index WHERE message_index MATCH '${UNINDEXED}')
        AND body LIKE ?`,
    values: [trigrams.map((trigram) => `"${trigram.replaceAll('"', '""')}"`).join(" AND "), pattern, pattern],
  };
}
