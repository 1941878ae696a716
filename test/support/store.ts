import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";

export function tableSizes(home: string) {
  const db = new Sqlite(join(home, "heddle.db"), { readonly: true });
  const tables = ["threads", "entries", "segments", "blobs", "blob_values", "inbox"];
  const sizes = Object.fromEntries(
    tables.map((table) => [table, db.prepare(`SELECT count(*) FROM ${table}`).pluck().get()]),
  );
  db.close();
  return sizes;
}

const filesIn = (folder: string) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) =>
    entry.isFile() ? [join(entry.parentPath, entry.name)] : [],
  );

export const bytesIn = (folder: string) => filesIn(folder).reduce((total, path) => total + statSync(path).size, 0);

/** For the home of a server in another process: reading its files from within one would drop its locks. */
export const filesHolding = (folder: string, text: string) =>
  filesIn(folder).filter((path) => readFileSync(path).includes(text));
