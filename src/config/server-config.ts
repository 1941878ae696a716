import { availableParallelism } from "node:os";
import type * as z from "zod";
import type { ServerConfig } from "../protocol/runtime.ts";
import type { HeddleTable } from "./schema.ts";

const MEGABYTE = 1 << 20;
const MAX_DEFAULT_WORKERS = 8;

export function serverConfigOf(table: z.output<typeof HeddleTable>): ServerConfig {
  const min = table.workers ?? 1;
  const max = table.max_workers ?? Math.min(availableParallelism() - 1, MAX_DEFAULT_WORKERS);
  return {
    workers: {
      min,
      max: Math.max(min, max),
      maxDedicated: table.max_dedicated_workers ?? 4,
      unresponsiveMs: table.worker_timeout_ms ?? 10_000,
    },
    memory: {
      historyBytes: (table.history_memory_mb ?? 64) * MEGABYTE,
      ephemeralBytes: (table.ephemeral_memory_mb ?? 128) * MEGABYTE,
    },
  };
}
