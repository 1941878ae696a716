// The package's public API. Importing it loads no server.
import type { ThreadManagerOptions, ThreadManager as Threads } from "./server/thread-manager.ts";

export type { Extension } from "../actors/thread/extensions.ts";
export { type Agent, agent, type SpawnOptions, type Tool, type ToolContext, tool } from "./client/definitions.ts";
export type { ApprovalRequest, HeddleEvent } from "./client/events.ts";
export type { Heddle, PendingApproval, StartOptions } from "./client/heddle.ts";
export type { Job, JobOptions } from "./client/job.ts";
export { connect, openHeddle } from "./client/open.ts";
export type { Run, RunOptions, Usage } from "./client/run.ts";
export type { Dashboard, DashboardOptions } from "./dashboard/dashboard.ts";
export { inspectWithStately } from "./dashboard/stately.ts";
export { type ErrorCode, HeddleError } from "./protocol/errors.ts";
export type { ThreadItem, Turn } from "./protocol/items.ts";
export type { ThreadHandle } from "./server/thread-handle.ts";
export type { ThreadManagerOptions };

/** The threads of a server in this process, without the protocol between. */
export type ThreadManager = Threads;
export const ThreadManager = {
  async open(options?: ThreadManagerOptions): Promise<ThreadManager> {
    return new (await import("./server/thread-manager.ts")).ThreadManager(options);
  },
};
