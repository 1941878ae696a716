// A run: one turn of one thread, with all that its subagents do meanwhile.
import type * as z from "zod";
import type { UserInput } from "../protocol/items.ts";
import type { Decision } from "../protocol/pending.ts";
import type { SandboxMode } from "../protocol/sandbox-mode.ts";
import type { ApprovalRequest, HeddleEvent } from "./events.ts";

/** Text, or the wire's parts, which can hold images. */
export type Input = string | z.input<typeof UserInput>[];

export interface RunOptions<Context = unknown> {
  /** Aborting it interrupts the run. */
  signal?: AbortSignal;
  /**
   * Decides for the run and its subagents. A spawn or follow-up inherits it. Without one, all is declined.
   * `defer` leaves the request open, for `heddle.answer`.
   */
  approve?(request: ApprovalRequest): Decision | "defer" | Promise<Decision | "defer">;
  /** Given to the agent's tools and checks. A spawn or follow-up inherits it. It is not stored, and no model sees it. */
  context?: Context;
}

/** Where an agent works, and for how long. It gets shell and file tools only if a sandbox, cwd or workspace is named. */
export interface WorkOptions {
  cwd?: string;
  sandbox?: SandboxMode;
  /** Model calls in one turn. Past either of these two, the run fails as `limit_reached`. */
  maxSteps?: number;
  timeoutMs?: number;
}

export interface WorkspaceOptions {
  /** With `worktree` the agent has a copy of the checkout to itself. */
  workspace?: "shared" | "worktree";
  /** A git ref for the copy to start from, in place of the files as they are. */
  base?: string;
  /** A command that runs in the copy before the agent starts. */
  setup?: string;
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

export interface Usage {
  /** Those that were cached are included. */
  inputTokens: number;
  cachedInputTokens: number;
  outputTokens: number;
  /** Null where a model's price is unknown. */
  costUsd: number | null;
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
  /** What it has spent so far, with its subagents and its earlier attempts. */
  usage(): Promise<Usage>;
  /** The agent's own changes to its workspace, as a unified diff. This and the next three wait for the run's end. */
  diff(): Promise<string>;
  /** Merges those changes into the parent's files: all of them, or with conflicts none. */
  merge(): Promise<{ conflicts: string[] }>;
  /** Brings the parent's newer changes into the workspace, where a follow-up can resolve their conflicts. */
  update(): Promise<{ conflicts: string[] }>;
  /** Frees the workspace, if there is one. The transcript and any unmerged work are kept. */
  close(): Promise<void>;
}
