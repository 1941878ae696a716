import { invalidRequest } from "../../protocol/errors.ts";
import type { PageRequest } from "../../protocol/paging.ts";

export interface OffsetPage<Row> {
  data: Row[];
  nextCursor: string | null;
}

/** A page of a short list that is held whole. Without a limit it is the rest of the list. */
export function offsetPage<Row>(rows: Row[], { cursor, limit }: PageRequest): OffsetPage<Row> {
  const start = Number(cursor ?? 0);
  if (!/^\d+$/.test(cursor ?? "0") || start > rows.length)
    throw invalidRequest(`invalid cursor: ${cursor?.slice(0, 100)}`);
  const end = start + Math.max(limit ?? rows.length, 1);
  return { data: rows.slice(start, end), nextCursor: end < rows.length ? String(end) : null };
}
