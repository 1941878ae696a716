// How figures, times and states read on the page.
import type { AgentRow, Ending } from "../../protocol/inspection.ts";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en-US", { notation: "compact" });
const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const count = (value: number): string => whole.format(value);

export const compact = (value: number): string => short.format(value);

export const megabytes = (bytes: number): string => `${count(bytes / 2 ** 20)} MB`;

export const timeOfDay = (atMs: number): string => clock.format(atMs);

export function duration(ms: number): string {
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (seconds < 1) return `${Math.max(Math.round(ms), 0)} ms`;
  if (minutes < 1) return `${(ms / 1000).toFixed(1)} s`;
  if (minutes < 60) return `${minutes} min ${seconds % 60} s`;
  return `${count(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

export const leafOf = (state: string): string => state.slice(state.lastIndexOf(".") + 1);

/** The end of an id is its random part. */
export const shortId = (threadId: string): string => threadId.slice(-8);

export const nameOf = ({ parentThreadId, path, title, threadId }: AgentRow): string =>
  parentThreadId ? path.slice(path.lastIndexOf("/") + 1) : (title ?? `Thread ${shortId(threadId)}`);

/** For lists that do not show the tree. */
export const fullNameOf = (row: AgentRow): string => (row.parentThreadId ? row.path : nameOf(row));

export const OUTCOMES: Record<Ending["outcome"], string> = {
  stopped: "Stopped",
  failed: "Failed",
  failedStart: "Failed to start",
  duplicate: "Lost to a duplicate",
};

export type Tone = "work" | "tool" | "wait" | "attention" | "fault" | "rest";

const TONES: Record<string, Tone> = {
  Idle: "rest",
  Hibernated: "rest",
  NotLoaded: "rest",
  Closed: "rest",
  Stopped: "rest",
  InUse: "tool",
  Unused: "rest",
  RunningTools: "tool",
  Serving: "tool",
  Queued: "wait",
  AwaitingAgents: "wait",
  AwaitingApproval: "attention",
  Retrying: "fault",
  Restarting: "fault",
  Failed: "fault",
};

export const toneOf = (state: string): Tone => TONES[leafOf(state)] ?? "work";
