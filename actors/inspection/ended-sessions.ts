// The latest sessions to end, each with its timeline, so that one that is gone can still be asked about.

import { ROOT_PATH } from "../../src/protocol/agents.ts";
import type { HeddleError } from "../../src/protocol/errors.ts";
import type { EndedSession, Ending, Trace } from "../../src/protocol/inspection.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import type { SessionEnd } from "../thread/services.ts";

export interface EndedRecord {
  session: EndedSession;
  trace: Trace;
}

const KEPT_OF_EACH_KIND = 256;

function outcomeOf(error: HeddleError | null, registered: boolean): Ending["outcome"] {
  if (!error) return "stopped";
  if (registered) return "failed";
  return error.code === "already_running" ? "duplicate" : "failedStart";
}

export class EndedSessions {
  /** Kept apart, so that ordinary unloading never pushes a failure out. */
  readonly failed: EndedRecord[] = [];
  readonly stopped: EndedRecord[] = [];

  add({ id, record, error, wasRegistered, trace }: SessionEnd): void {
    const atMs = Date.now();
    const path = spawnOriginOf(record.source)?.agent_path ?? ROOT_PATH;
    const outcome = outcomeOf(error, wasRegistered);
    const records = error ? this.failed : this.stopped;
    if (records.length === KEPT_OF_EACH_KIND) records.shift();
    records.push({
      session: { id, threadId: record.id, path, atMs, outcome, reason: error?.message ?? null },
      trace: trace ?? { transitions: [{ state: "Failed", event: "worker.lost", atMs }], gap: null },
    });
  }
}
