// A trigram index of messages. It is filled after the commits that users wait for; a search reads what it lacks.
import type { Fragment, Sql } from "../sql/database.ts";
import { IS_MESSAGE, wordsOfEntry } from "../sql/search.ts";

const ENTRIES_PER_STEP = 1024;
const CHARACTERS_PER_STEP = 64 * 1024;
const MAX_TRIGRAMS = 32;

/** Indexes a few milliseconds' worth of messages, and says whether more are waiting. */
export async function indexSome(sql: Sql): Promise<boolean> {
  const pending = await sql.all<{ id: number; is_message: number | null }>(
    `SELECT id, ${IS_MESSAGE} AS is_message FROM entries
      WHERE id > (SELECT entry_id FROM message_index_progress) ORDER BY id LIMIT ${ENTRIES_PER_STEP}`,
  );
  let [characters, done] = [0, 0];
  for (const { id, is_message } of pending) {
    done = id;
    const entry = is_message ? await sql.get<{ body: string }>("SELECT body FROM entries WHERE id = ?", id) : undefined;
    if (!entry) continue;
    const words = wordsOfEntry(entry.body).toLowerCase();
    await sql.run(
      "INSERT INTO message_index (rowid, words) VALUES (CAST(? AS INTEGER), ?)",
      id,
      words.replaceAll("\0", " "),
    );
    characters += words.length;
    if (characters > CHARACTERS_PER_STEP) break;
  }
  if (done) await sql.run("UPDATE message_index_progress SET entry_id = ?", done);
  return pending.length === ENTRIES_PER_STEP || characters > CHARACTERS_PER_STEP;
}

/**
 * The longest stretch of a term that LIKE is sure to find in a message's JSON: letters and digits that no escape hides.
 * Not i or k, which are also the lower case of letters beyond ASCII.
 */
const plainPartOf = (term: string): string =>
  term.split(/[^a-hjl-z\d ]/).reduce((longest, part) => (part.length > longest.length ? part : longest));

export function mayHold(term: string): Fragment {
  const pattern = `%${plainPartOf(term.slice(0, MAX_TRIGRAMS))}%`;
  const scan = `SELECT id FROM entries WHERE ${IS_MESSAGE} AND body LIKE ?`;
  const characters = [...term.replaceAll("\0", " ")].slice(0, MAX_TRIGRAMS + 2);
  const trigrams = characters.slice(2).map((_, at) => characters.slice(at, at + 3).join(""));
  if (trigrams.length === 0) return { text: scan, values: [pattern] };
  return {
    text: `SELECT rowid FROM message_index WHERE message_index MATCH ? UNION ALL
      ${scan} AND id > (SELECT entry_id FROM message_index_progress)`,
    values: [trigrams.map((trigram) => `"${trigram.replaceAll('"', '""')}"`).join(" AND "), pattern],
  };
}
