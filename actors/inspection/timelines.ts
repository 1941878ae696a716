import type { SessionTrace } from "../../src/protocol/inspection.ts";
import { ignore } from "../../src/support/deferred.ts";
import type { Manager } from "../manager/manager.ts";
import type { SessionLink } from "../manager/session-link.ts";

/** Every session of a thread that is alive or still remembered, oldest first. */
export async function timelinesOf({ pool, ended }: Manager, threadId: string): Promise<SessionTrace[]> {
  const links = pool.hosts.flatMap(({ peers }) =>
    ([...peers.values()] as SessionLink[]).filter(({ thread }) => thread.id === threadId),
  );
  const traces = new Map<string, SessionTrace>();
  for (const { id, commands } of links) {
    const trace = await commands.call("trace").catch(ignore);
    if (trace) traces.set(id, { id, ...trace, ending: null });
  }
  // These come second, since a session may have ended while it was being asked.
  for (const { session, trace } of [...ended.failed, ...ended.stopped]) {
    const { id, atMs, outcome, reason } = session;
    if (session.threadId === threadId) traces.set(id, { id, ...trace, ending: { atMs, outcome, reason } });
  }
  return [...traces.values()].sort((a, b) => Number(a.id) - Number(b.id));
}
