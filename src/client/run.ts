// A run: one turn of one thread, with all that its subagents do meanwhile.
import type * as z from "zod";
import type { UserInput } from "../protocol/items.ts";
import type { ApprovalRequest, HeddleEvent } from "./events.ts";

/** Text, or the wire's parts, which can hold images. */
export type Input = string | z.input<typeof UserInput>[];

export type Decision = "accept" | "acceptForSession" | "decline" | "cancel";

export interface RunOptions {
  /** Aborting it interrupts the run. */
  signal?: AbortSignal;
  /** Decides for the run and its subagents. A spawn or follow-up inherits it. Without one, all is declined. */
  approve?(request: ApprovalRequest): Decision | Promise<Decision>;
}

export interface RunThread {
  id: string;
  /** The root of its tree; its own id for a root. */
  rootId: string;
  /** Its place in that tree, such as `/root`. */
  path: string;
  /** The git branch of a subagent that has a worktree. */
  branch: string | null;
}

/** Iterating gives its events and its descendants'. The loop ends with the run, and `result` tells how that ended. */
export interface Run<Output> extends AsyncIterable<HeddleEvent> {
  /** The answer. Rejects with a `HeddleError`. */
  result(): Promise<Output>;
  /** Resolves once the thread exists. */
  thread(): Promise<RunThread>;
  /** Another turn of the same thread. It starts when the earlier ones have ended, however they end. */
  followUp(input: Input, options?: RunOptions): Run<Output>;
  /** Adds input to the running turn. */
  steer(input: Input): Promise<void>;
  /** Stops the thread and all its descendants. A run that has not begun never does. */
  interrupt(): Promise<void>;
}
