import { TrackedReads } from "../../../support/tracked-reads.ts";
import type { FileReader } from "../../environment.ts";

/** This machine's files, before a thread has a policy. `reads` can later tell whether any that was read has changed. */
export const localFiles = (reads: TrackedReads = new TrackedReads()): FileReader => ({
  kind: async (path) => reads.kind(path),
  realPath: async (path) => reads.realPath(path),
  names: async (path) => reads.names(path),
  text: async (path, maxBytes) => reads.text(path, maxBytes),
});
