import type { SessionTrace, ThreadTimelines } from "../../src/protocol/inspection.ts";
import { logIfBug } from "../../src/support/log.ts";
import { hostedSession, type Inspected } from "./inspected.ts";

export async function timelinesOf(
  { pool, threads, endedSessions }: Inspected,
  threadId: string,
): Promise<ThreadTimelines> {
  const alive = pool.hosts.flatMap(({ peers }) =>
    Array.from(peers.values(), hostedSession).filter(({ thread }) => thread.id === threadId),
  );
  const traces = new Map<string, SessionTrace>();
  for (const { id, commands } of alive) {
    const trace = await commands.call("trace").catch(logIfBug);
    if (trace) traces.set(id, { id, ...trace, ending: null });
  }
  // These come second, since a session may have ended while it was being asked.
  for (const { session, trace } of [...endedSessions.failed, ...endedSessions.stopped]) {
    const { id, atMs, outcome, reason } = session;
    if (session.threadId === threadId) traces.set(id, { id, ...trace, ending: { atMs, outcome, reason } });
  }
  const sessions = [...traces.values()].sort((a, b) => Number(a.id) - Number(b.id));
  return { thread: threads.get(threadId)?.trace() ?? null, sessions };
}
