// What is asked of every node at once, since each knows only the threads that it has loaded.
import type { Inspected } from "../../actors/inspection/inspected.ts";
import type { Threads } from "../../actors/thread/contract.ts";
import type { FleetUpdate, ThreadTimelines, Trace } from "../protocol/inspection.ts";
import type { ThreadStatus } from "../protocol/thread.ts";

export interface Nodes {
  /** The status of each of these threads that is loaded. */
  statuses(threadIds: string[]): Promise<[string, ThreadStatus][]>;
  /** The ids of the loaded threads that sort after `after`, in order. */
  loadedIds(range: { after: string; limit: number | null }): Promise<string[]>;
  reloadMcp(): Promise<void>;
  watchFleet(cursor: string | null): Promise<FleetUpdate>;
  timelines(threadId: string): Promise<ThreadTimelines>;
  /** Of the node that is asked. */
  managerTrace(): Trace;
}

/** A single server is its own only node. The code of inspection is loaded by its first use. */
export const onlyNode = (threads: Threads, inspected: Inspected): Nodes => ({
  statuses: async (threadIds) =>
    threadIds.flatMap((id) => threads.get(id) ?? []).map(({ id, status }): [string, ThreadStatus] => [id, status]),
  loadedIds: async ({ after, limit }) =>
    threads
      .list()
      .flatMap(({ id }) => (id > after ? [id] : []))
      .sort()
      .slice(0, limit ?? undefined),
  reloadMcp: () => threads.reloadMcp(),
  watchFleet: async (cursor) =>
    (await import("../../actors/inspection/inspector.ts")).inspectorOf(inspected).watch(cursor),
  timelines: async (threadId) =>
    (await import("../../actors/inspection/timelines.ts")).timelinesOf(inspected, threadId),
  managerTrace: () => inspected.managerTimeline.trace(),
});
