// Large values are stored once, by hash. The JSON that held one keeps a marker in its place.
import { hash } from "node:crypto";
import type { Sql } from "./database.ts";

// JSON escapes every control character, so no user's text can pass for a marker.
const MARKER = "\u0001";
const DATA_URL = /(data:[\w.+/-]+;base64,[\w+/=]+)/;
const MIN_BLOB_LENGTH = 256;

/** Stores `text` unless it is small, and returns what stands for it. */
export async function share(sql: Sql, text: string): Promise<string> {
  if (text.length < MIN_BLOB_LENGTH) return text;
  // The count is kept apart from the value, so that counting never rewrites a large row.
  const { id, uses } = (await sql.get<{ id: number; uses: number }>(
    "INSERT INTO blobs (hash, uses) VALUES (?, 1) ON CONFLICT (hash) DO UPDATE SET uses = blobs.uses + 1 RETURNING id, uses",
    hash("sha256", text, "base64"),
  )) as { id: number; uses: number };
  if (uses === 1) sql.send("INSERT INTO blob_values (id, body) VALUES (?, ?)", id, text);
  return `${MARKER}${id}${MARKER}`;
}

/** Replaces each odd-numbered piece of a split text, and joins it again. */
async function rejoin(pieces: string[], replace: (piece: string) => Promise<string>): Promise<string> {
  for (let index = 1; index < pieces.length; index += 2) pieces[index] = await replace(pieces[index] as string);
  return pieces.join("");
}

export const shareImages = (sql: Sql, json: string): string | Promise<string> =>
  json.includes(";base64,") ? rejoin(json.split(DATA_URL), (url) => share(sql, url)) : json;

/** An object's JSON, with each large field shared by itself and the other fields together. */
export async function shareFields(sql: Sql, object: object): Promise<string> {
  const [large, small]: [string[], string[]] = [[], []];
  for (const [name, value] of Object.entries(object)) {
    const field = `"${name}":${JSON.stringify(value)}`;
    if (field.length < MIN_BLOB_LENGTH) small.push(field);
    else large.push(await share(sql, field));
  }
  return `{${[await share(sql, small.join()), ...large].join()}}`;
}

async function sharedValue(sql: Sql, id: string): Promise<string> {
  const value = await sql.get<{ body: string }>("SELECT body FROM blob_values WHERE id = ?", Number(id));
  if (!value) throw new Error(`Large value ${id} is missing.`);
  return value.body;
}

export const expand = (sql: Sql, stored: string): string | Promise<string> =>
  stored.includes(MARKER) ? rejoin(stored.split(MARKER), (id) => sharedValue(sql, id)) : stored;

/** A text of one database as another stores it. */
export const reshare = (from: Sql, to: Sql, stored: string): Promise<string> =>
  rejoin(stored.split(MARKER), async (id) => share(to, await sharedValue(from, id)));

/** Valid JSON with the images left out, for a reader that wants only words. */
export const withoutImages = (stored: string): string => stored.replaceAll(MARKER, "");

export const holdsMarker = (column: string): string => `instr(${column}, '${MARKER}') > 0`;

/** Counts one more or one fewer use of each value that a stored text refers to. */
export async function recount(sql: Sql, stored: string, change: 1 | -1): Promise<void> {
  const ids = stored.split(MARKER).flatMap((piece, index) => (index % 2 ? [Number(piece)] : []));
  for (const id of ids) {
    const left = await sql.get<{ uses: number }>(
      "UPDATE blobs SET uses = uses + ? WHERE id = ? RETURNING uses",
      change,
      id,
    );
    if (left?.uses !== 0) continue;
    await sql.run("DELETE FROM blobs WHERE id = ?", id);
    await sql.run("DELETE FROM blob_values WHERE id = ?", id);
  }
}
