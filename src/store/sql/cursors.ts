import { invalidRequest } from "../../protocol/errors.ts";
import type { Page, PageRequest } from "../../protocol/paging.ts";

const DEFAULT_PAGE_SIZE = 25;
const MAX_PAGE_SIZE = 100;

export const pageSize = ({ limit }: PageRequest): number =>
  Math.min(Math.max(limit ?? DEFAULT_PAGE_SIZE, 1), MAX_PAGE_SIZE);

/** A cursor is a position in a sort order, so it survives inserts and deletes. */
export interface Position {
  at: number[];
  inclusive: boolean;
}

export const cursorAt = (scope: string, at: readonly number[], inclusive: boolean): string =>
  `${scope}:${inclusive ? "at" : "past"}:${at.join(",")}`;

export function positionOf(scope: string, cursor: string | null | undefined, width: number): Position | null {
  if (cursor == null) return null;
  const [, given, edge, numbers] = /^(\w+):(at|past):(-?\d{1,15}(?:,-?\d{1,15})*)$/.exec(cursor) ?? [];
  const at = numbers?.split(",").map(Number);
  if (given !== scope || at?.length !== width) throw invalidRequest(`invalid cursor: ${cursor.slice(0, 100)}`);
  return { at, inclusive: edge === "at" };
}

/** Makes a page from up to `size + 1` rows; the extra one only shows that more follow. */
export function pageOf<Row>(scope: string, rows: Row[], size: number, at: (row: Row) => number[]): Page<Row> {
  const data = rows.slice(0, size);
  const [first, last] = [data[0], data.at(-1)];
  return {
    data,
    nextCursor: last && rows.length > size ? cursorAt(scope, at(last), false) : null,
    backwardsCursor: first ? cursorAt(scope, at(first), true) : null,
  };
}
