// Each thread appends to a log of its own. Its history is a list of segments: ranges of its ancestors' logs, then of
// its own. Positions rise through the list and are never used twice, so a fork or revert only edits segments.
import type { EntryOf, LogEntry } from "../../protocol/log.ts";
import { expand, holdsMarker, recount, share, shareImages } from "./blobs.ts";
import type { Sql } from "./database.ts";

export const END = Number.MAX_SAFE_INTEGER;

interface Segment {
  log: number;
  lo: number;
  hi: number;
}

export interface EntryRow {
  seq: number;
  kind: LogEntry["kind"];
  item_type: string | null;
  turn_id: string | null;
  body: string;
}

export interface Range {
  kinds?: readonly LogEntry["kind"][];
  itemType?: string;
  from?: number;
  to?: number;
  backwards?: boolean;
  limit?: number;
}

const COLUMNS = "seq, kind, item_type, turn_id, body";

const segmentsOf = (sql: Sql, key: number): Promise<Segment[]> =>
  sql.all("SELECT log, lo, hi FROM segments WHERE thread = ? ORDER BY lo", key);

const addSegment = (sql: Sql, key: number, { log, lo, hi }: Segment): void =>
  sql.send("INSERT INTO segments (thread, log, lo, hi) VALUES (?, ?, ?, ?)", key, log, lo, hi);

export function insert(sql: Sql, key: number, row: EntryRow): void {
  const { seq, kind, item_type, turn_id, body } = row;
  sql.send(`INSERT INTO entries (log, ${COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)`, key, seq, kind, item_type, turn_id, body);
  sql.index?.(row);
}

export const openLog = (sql: Sql, key: number, head: number): void =>
  addSegment(sql, key, { log: key, lo: head + 1, hi: END });

export async function appendEntries(sql: Sql, key: number, head: number, entries: readonly LogEntry[]): Promise<void> {
  let seq = head;
  for (const entry of entries) {
    const json = JSON.stringify(entry);
    insert(sql, key, {
      seq: ++seq,
      kind: entry.kind,
      item_type: entry.kind === "item" ? entry.item.type : null,
      turn_id: "turnId" in entry && entry.kind !== "usage" ? entry.turnId : null,
      body: await (entry.kind === "context" ? share : shareImages)(sql, json),
    });
  }
}

export const decode = async <Kind extends LogEntry["kind"]>(sql: Sql, row: EntryRow): Promise<EntryOf<Kind>> =>
  JSON.parse(await expand(sql, row.body));

export async function scan(sql: Sql, key: number, range: Range): Promise<EntryRow[]> {
  const { kinds = [], itemType, from = 0, to = END, backwards = false, limit = END } = range;
  const text = `SELECT ${COLUMNS} FROM entries WHERE log = ? AND seq BETWEEN ? AND ?
    ${kinds.length ? `AND kind IN (${kinds.map(() => "?").join()})` : ""} ${itemType ? "AND item_type = ?" : ""}
    ORDER BY seq ${backwards ? "DESC" : "ASC"} LIMIT ?`;
  const filters = itemType ? [...kinds, itemType] : kinds;
  const segments = await segmentsOf(sql, key);
  const rows: EntryRow[] = [];
  for (const { log, lo, hi } of backwards ? segments.reverse() : segments) {
    if (rows.length >= limit) break;
    if (hi < from || lo > to) continue;
    const found = await sql.all<EntryRow>(
      text,
      log,
      Math.max(lo, from),
      Math.min(hi, to),
      ...filters,
      limit - rows.length,
    );
    for (const row of found) rows.push(row);
  }
  return rows;
}

export const newest = async (sql: Sql, key: number, kind: LogEntry["kind"], to = END): Promise<EntryRow | undefined> =>
  (await scan(sql, key, { kinds: [kind], to, backwards: true, limit: 1 }))[0];

/** The entries of one turn that meet a fixed condition. A late item, such as a long command's, is among them. */
export function scanTurn(
  sql: Sql,
  key: number,
  turnId: string,
  condition: string,
  range: Range = {},
): Promise<EntryRow[]> {
  const { from = 0, to = END, backwards = false, limit = END } = range;
  return sql.all(
    `SELECT ${COLUMNS} FROM entries WHERE turn_id = ? AND seq BETWEEN ? AND ? AND (${condition})
      AND EXISTS (SELECT 1 FROM segments WHERE thread = ? AND segments.log = entries.log AND seq BETWEEN lo AND hi)
      ORDER BY seq ${backwards ? "DESC" : "ASC"} LIMIT ?`,
    turnId,
    from,
    to,
    key,
    limit,
  );
}

export const holdsPosition = async (sql: Sql, key: number, seq: number): Promise<boolean> =>
  seq === 0 || (await segmentsOf(sql, key)).some(({ lo, hi }) => lo <= seq && seq <= hi);

/** Gives a new thread its source's history up to `seq`, copying nothing. */
export async function referTo(sql: Sql, key: number, sourceKey: number, seq: number): Promise<void> {
  for (const segment of await segmentsOf(sql, sourceKey)) {
    if (segment.lo <= seq) addSegment(sql, key, { ...segment, hi: Math.min(segment.hi, seq) });
  }
}

const COPY_BATCH = 256;

export async function copyFrom(sql: Sql, key: number, sourceKey: number, seq: number): Promise<void> {
  for (let from = 1; from <= seq; ) {
    const rows = await scan(sql, sourceKey, { from, to: seq, limit: COPY_BATCH });
    for (const row of rows) {
      insert(sql, key, row);
      await recount(sql, row.body, 1);
    }
    from = (rows.at(-1)?.seq ?? seq) + 1;
  }
}

/** Cuts a thread's history after `seq`, and erases the entries that no thread holds any more. */
export async function truncate(sql: Sql, key: number, seq: number): Promise<void> {
  // Without the lock, two threads that drop a shared entry at once would each see it in use, and neither would erase it.
  sql.lock("erasing");
  const dropped = (await segmentsOf(sql, key)).filter(({ hi }) => hi > seq);
  await sql.run("DELETE FROM segments WHERE thread = ? AND lo > ?", key, seq);
  await sql.run("UPDATE segments SET hi = ? WHERE thread = ? AND hi > ?", seq, key, seq);
  for (const { log, lo, hi } of dropped) await eraseUnheld(sql, { log, lo: Math.max(lo, seq + 1), hi });
}

async function eraseUnheld(sql: Sql, { log, lo, hi }: Segment): Promise<void> {
  const held = await sql.all<Segment>("SELECT DISTINCT lo, hi FROM segments WHERE log = ? ORDER BY lo", log);
  let from = lo;
  for (const segment of [...held, { lo: END + 1, hi: END }]) {
    const to = Math.min(segment.lo - 1, hi);
    if (from <= to) await erase(sql, { log, lo: from, hi: to });
    from = Math.max(from, segment.hi + 1);
  }
}

async function erase(sql: Sql, { log, lo, hi }: Segment): Promise<void> {
  const within = "FROM entries WHERE log = ? AND seq BETWEEN ? AND ?";
  const sharing = await sql.all<{ body: string }>(`SELECT body ${within} AND ${holdsMarker("body")}`, log, lo, hi);
  for (const { body } of sharing) await recount(sql, body, -1);
  await sql.run(`DELETE ${within}`, log, lo, hi);
}
