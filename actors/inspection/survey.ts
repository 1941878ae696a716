// A worker's part in inspection. It is asked what has changed, so sessions do nothing extra for a watcher.
import { getHeapStatistics } from "node:v8";
import type { HostSurvey, SessionCommands, SessionReport } from "../session/contract.ts";

let reported = new WeakMap<SessionCommands, SessionReport>();
let lastUse = performance.eventLoopUtilization();

const isSame = (a: SessionReport, b: SessionReport | undefined): boolean =>
  a.since === b?.since && a.state === b.state && a.detail === b.detail;

export function survey(sessions: ReadonlyMap<number, SessionCommands>, afresh: boolean): HostSurvey {
  if (afresh) reported = new WeakMap();
  const changed: HostSurvey["changed"] = [];
  for (const [key, session] of sessions) {
    const report = session.report();
    if (isSame(report, reported.get(session))) continue;
    reported.set(session, report);
    changed.push([key, report]);
  }
  const use = performance.eventLoopUtilization();
  const busy = performance.eventLoopUtilization(use, lastUse).utilization || 0;
  lastUse = use;
  return { changed, busy, heapBytes: getHeapStatistics().used_heap_size };
}
