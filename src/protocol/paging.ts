import * as z from "zod";

export const SortDirection = z.enum(["asc", "desc"]);
export type SortDirection = z.output<typeof SortDirection>;

export const pageFields = {
  cursor: z.string().nullish(),
  limit: z.int().nonnegative().nullish(),
  sortDirection: SortDirection.nullish(),
};

export interface PageRequest {
  cursor?: string | null;
  limit?: number | null;
  sortDirection?: SortDirection | null;
}

export interface Page<Row> {
  data: Row[];
  nextCursor: string | null;
  /** Starts at this page's first row, for reading in the opposite direction. */
  backwardsCursor: string | null;
}
