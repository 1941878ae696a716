// A thread's history, as the model and the client each see it.

import { invalidRequest, messageOf } from "../../protocol/errors.ts";
import { type ItemsView, type ThreadItem, type Turn, turnOf } from "../../protocol/items.ts";
import { sanitizeJson } from "../../protocol/json-limits.ts";
import type { JsonText } from "../../protocol/json-text.ts";
import type { EntryOf, LogEntry } from "../../protocol/log.ts";
import type { Page, PageRequest } from "../../protocol/paging.ts";
import type { ItemsQuery, ListedItem, Store, TurnsQuery } from "../store.ts";
import { expand } from "./blobs.ts";
import { cursorAt, pageOf, pageSize, positionOf } from "./cursors.ts";
import type { Sql } from "./database.ts";
import { decode, END, type EntryRow, newest, type Range, scan, scanTurn } from "./log.ts";

const ENTRIES_PER_READ = 256;

async function each<Row, Result>(rows: Row[], work: (row: Row) => Result | Promise<Result>): Promise<Result[]> {
  const results: Result[] = [];
  for (const row of rows) results.push(await work(row));
  return results;
}

export async function modelHistory(sql: Sql, key: number, to = END): Promise<string[]> {
  const from = (await newest(sql, key, "compacted", to))?.seq;
  return each(await scan(sql, key, { kinds: ["model", "context"], from, to }), ({ body }) => expand(sql, body));
}

export const entriesAfter = async (sql: Sql, key: number, after: number): ReturnType<Store["entries"]> =>
  each(await scan(sql, key, { from: after + 1, limit: ENTRIES_PER_READ }), async (row) => ({
    seq: row.seq,
    entry: (await decode(sql, row)) as LogEntry,
  }));

/** The range of one page, with a row to spare that shows whether more follow. */
function rangeOf(scope: string, query: PageRequest, backwards: boolean, upTo = END): Range {
  const position = positionOf(scope, query.cursor, 1);
  const limit = pageSize(query) + 1;
  if (!position) return { backwards, limit, to: upTo };
  const [seq = 0] = position.at;
  const skip = position.inclusive ? 0 : 1;
  return backwards ? { backwards, limit, to: Math.min(seq - skip, upTo) } : { limit, from: seq + skip, to: upTo };
}

async function pageFrom<Result>(
  scope: string,
  rows: EntryRow[],
  query: PageRequest,
  build: (row: EntryRow) => Promise<Result>,
): Promise<Page<Result>> {
  const page = pageOf(scope, rows, pageSize(query), ({ seq }) => [seq]);
  return { ...page, data: await each(page.data, build) };
}

const ROWS_OF_VIEW: Record<ItemsView, string> = {
  notLoaded: "kind = 'turnEnded'",
  summary: "kind = 'turnEnded' OR item_type IN ('userMessage', 'agentMessage')",
  full: "kind <> 'turnStarted'",
};

/** `live` says whether this process writes the thread; otherwise a turn with no end reads as interrupted. */
export async function turns(sql: Sql, key: number, live: boolean, query: TurnsQuery): Promise<Page<Turn>> {
  const itemsView = query.itemsView ?? "summary";
  const range = rangeOf("turns", query, query.sortDirection !== "asc", query.upTo);
  return pageFrom("turns", await scan(sql, key, { ...range, kinds: ["turnStarted"] }), query, async (row) => {
    const { turnId, atMs } = await decode<"turnStarted">(sql, row);
    const rows = await scanTurn(sql, key, turnId, ROWS_OF_VIEW[itemsView], { to: query.upTo });
    const end = rows.find(({ kind }) => kind === "turnEnded");
    const shown =
      itemsView === "summary"
        ? [rows.find((it) => it.item_type === "userMessage"), rows.findLast((it) => it.item_type === "agentMessage")]
        : rows.filter(({ kind }) => kind === "item");
    const items = await each(
      shown.filter((it) => it !== undefined),
      (it) => itemOf(sql, it),
    );
    const turn = turnOf(turnId, atMs, end && (await decode<"turnEnded">(sql, end)));
    return { ...turn, items, itemsView, status: end || live ? turn.status : "interrupted" };
  });
}

/** A little under what can cross between threads. */
const STORED_RESULT_LIMITS = { maxDepth: 900 };

/** Format 1 may hold an MCP result of any depth. One that cannot be sent on is shown as an error, and stays stored. */
async function itemOf(sql: Sql, row: EntryRow): Promise<ThreadItem> {
  const { item } = await decode<"item">(sql, row);
  if (item.type !== "mcpToolCall") return item;
  try {
    return { ...item, result: sanitizeJson(item.result, STORED_RESULT_LIMITS) };
  } catch (error) {
    return { ...item, result: null, error: { message: `The result cannot be shown: ${messageOf(error)}` } };
  }
}

async function cursorPast(sql: Sql, key: number, turnId: string | null | undefined, itemId: string): Promise<string> {
  for (const row of turnId ? await scanTurn(sql, key, turnId, "kind = 'item'") : []) {
    if ((await itemOf(sql, row)).id === itemId) return cursorAt("items", [row.seq], false);
  }
  throw invalidRequest(`invalid cursor: item ${itemId} is not in the turn that turnId names`);
}

const ITEM_OPENING = '{"kind":"item",';
const ITEM_ENDING = /,("startedAtMs":\d+,"completedAtMs":\d+)\}\}$/;

/** An item's entry as a page lists it. A session writes an item's times last, so its entries need no parsing. */
function listed(json: string): string {
  const times = ITEM_ENDING.exec(json.slice(-80))?.[1];
  if (times && json.startsWith(ITEM_OPENING)) return `{${json.slice(ITEM_OPENING.length, -1)},${times}}`;
  const { turnId, item }: EntryOf<"item"> = JSON.parse(json);
  const { startedAtMs = null, completedAtMs = null } = item;
  return JSON.stringify({ turnId, item, startedAtMs, completedAtMs } satisfies ListedItem);
}

export async function items(sql: Sql, key: number, query: ItemsQuery): ReturnType<Store["items"]> {
  const { turnId, pastItemId } = query;
  const cursor = pastItemId === undefined ? query.cursor : await cursorPast(sql, key, turnId, pastItemId);
  const range = rangeOf("items", { ...query, cursor }, query.sortDirection === "desc");
  const rows = await (turnId
    ? scanTurn(sql, key, turnId, "kind = 'item'", range)
    : scan(sql, key, { ...range, kinds: ["item"] }));
  const { data, ...cursors } = await pageFrom("items", rows, query, async ({ body }) =>
    listed(await expand(sql, body)),
  );
  return `{"data":[${data.join()}],${JSON.stringify(cursors).slice(1)}` as JsonText<Page<ListedItem>>;
}

export async function newestCursors(sql: Sql, key: number, upTo = END): ReturnType<Store["newestCursors"]> {
  const [turn, item] = [await newest(sql, key, "turnStarted", upTo), await newest(sql, key, "item", upTo)];
  return {
    turns: turn ? cursorAt("turns", [turn.seq], true) : null,
    items: item ? cursorAt("items", [item.seq], true) : null,
  };
}
