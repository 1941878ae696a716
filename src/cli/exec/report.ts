// The notifications that `heddle exec` follows, and the interface of its two ways to report them.
import type { ThreadItem, Turn, TurnError } from "../../protocol/items.ts";
import type { Usage } from "../../protocol/usage.ts";
import type { ResultOf } from "../../server/methods.ts";

export interface PlanStep {
  step: string;
  status: "pending" | "inProgress" | "completed";
}

interface ParamsByMethod {
  "turn/started": { turn: Turn };
  "turn/completed": { turn: Turn };
  "turn/plan/updated": { plan: PlanStep[] };
  "item/started": { item: ThreadItem };
  "item/completed": { item: ThreadItem };
  "item/agentMessage/delta": { itemId: string; delta: string };
  "item/reasoning/summaryTextDelta": { itemId: string; delta: string };
  "item/commandExecution/outputDelta": { itemId: string; delta: string };
  error: { error: TurnError; willRetry: boolean };
  warning: { message: string };
  guardianWarning: { message: string };
  configWarning: { summary: string; details: string | null };
}

export type Notification = {
  [Method in keyof ParamsByMethod]: { method: Method; params: ParamsByMethod[Method] & { threadId?: string } };
}[keyof ParamsByMethod];

export type OpenedThread = ResultOf<"thread/start">;

export interface Report {
  /** Notifications that it has no use for. */
  readonly unwanted: string[];
  begin(opened: OpenedThread): void;
  warn(message: string): void;
  /** Each notification of the thread itself, in order. */
  hear(notification: Notification): void;
  end(turn: Turn, lastMessage: string | undefined, usage: Usage): void;
}

export const describeError = ({ message, additionalDetails }: TurnError): string =>
  additionalDetails ? `${message} (${additionalDetails})` : message;

export const failureOf = ({ error }: Turn): string => (error ? describeError(error) : "The turn was interrupted.");
