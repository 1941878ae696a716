// The client's view of a conversation: turns and their items.
import * as z from "zod";

export const UserInput = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string(), text_elements: z.array(z.unknown()).default([]) }),
  z.object({ type: z.literal("image"), url: z.string(), detail: z.string().nullish() }),
  z.object({ type: z.literal("localImage"), path: z.string(), detail: z.string().nullish() }),
  z.object({ type: z.literal("skill"), name: z.string(), path: z.string() }),
  z.object({ type: z.literal("mention"), name: z.string(), path: z.string() }),
]);
export type UserInput = z.output<typeof UserInput>;

export const DynamicToolResult = z.object({
  success: z.boolean(),
  contentItems: z.array(
    z.discriminatedUnion("type", [
      z.object({ type: z.literal("inputText"), text: z.string() }),
      z.object({ type: z.literal("inputImage"), imageUrl: z.string() }),
    ]),
  ),
});
export type DynamicToolResult = z.output<typeof DynamicToolResult>;

export interface FileUpdateChange {
  path: string;
  kind: { type: "add" } | { type: "delete" } | { type: "update"; move_path: string | null };
  diff: string;
}

export interface McpToolResult {
  content: unknown[];
  structuredContent: unknown;
  _meta: unknown;
}

type CallStatus = "inProgress" | "completed" | "failed";

interface ItemFields {
  userMessage: { clientId: string | null; content: UserInput[] };
  agentMessage: { text: string; phase: string | null };
  reasoning: { summary: string[]; content: string[] };
  commandExecution: {
    command: string;
    cwd: string;
    processId: string | null;
    source: "agent" | "unifiedExecStartup";
    status: CallStatus | "declined";
    commandActions: { type: "unknown"; command: string }[];
    aggregatedOutput: string | null;
    exitCode: number | null;
    durationMs: number | null;
  };
  fileChange: { changes: FileUpdateChange[]; status: CallStatus | "declined" };
  mcpToolCall: {
    server: string;
    tool: string;
    status: CallStatus;
    arguments: unknown;
    result: McpToolResult | null;
    error: { message: string } | null;
    durationMs: number | null;
  };
  dynamicToolCall: {
    namespace: string | null;
    tool: string;
    arguments: unknown;
    status: CallStatus;
    contentItems: DynamicToolResult["contentItems"] | null;
    success: boolean | null;
    durationMs: number | null;
  };
  collabAgentToolCall: {
    tool: "wait" | "closeAgent";
    status: CallStatus;
    senderThreadId: string;
    receiverThreadIds: string[];
    prompt: string | null;
    agentsStates: Record<string, { status: string; message: string | null }>;
  };
  subAgentActivity: {
    kind: "started" | "interacted" | "interrupted" | "completed";
    agentThreadId: string;
    agentPath: string;
  };
  imageView: { path: string };
  contextCompaction: Record<never, never>;
}

export type Item<Type extends keyof ItemFields> = {
  type: Type;
  id: string;
  startedAtMs?: number | null;
  completedAtMs?: number | null;
} & ItemFields[Type];

export type ThreadItem = { [Type in keyof ItemFields]: Item<Type> }[keyof ItemFields];

/** The words of a user's or agent's message; empty for any other item. */
export function wordsOf(item: ThreadItem): string {
  if (item.type === "agentMessage") return item.text;
  if (item.type !== "userMessage") return "";
  return item.content.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
}

type WithHttpStatus = { httpStatusCode: number | null };

export type ErrorInfo =
  | "contextWindowExceeded"
  | "sessionBudgetExceeded"
  | "usageLimitExceeded"
  | "rateLimitExceeded"
  | "serverOverloaded"
  | "internalServerError"
  | "other"
  | { httpConnectionFailed: WithHttpStatus }
  | { responseTooManyFailedAttempts: WithHttpStatus };

export interface TurnError {
  message: string;
  codexErrorInfo: ErrorInfo | null;
  additionalDetails: string | null;
}

export const turnError = (message: string, codexErrorInfo: ErrorInfo = "other"): TurnError => ({
  message,
  codexErrorInfo,
  additionalDetails: null,
});

export type TurnOutcome = "completed" | "interrupted" | "failed";

export const ItemsView = z.enum(["notLoaded", "summary", "full"]);
export type ItemsView = z.output<typeof ItemsView>;

/** Times are in seconds since the epoch, as on the wire. */
export interface Turn {
  id: string;
  items: ThreadItem[];
  itemsView: ItemsView;
  status: TurnOutcome | "inProgress";
  error: TurnError | null;
  startedAt: number | null;
  completedAt: number | null;
  durationMs: number | null;
}

export const toSeconds = (ms: number): number => Math.floor(ms / 1000);

/** A turn without its items. It is in progress unless `end` is given. */
export function turnOf(
  id: string,
  startedAtMs: number,
  end?: { status: TurnOutcome; error: TurnError | null; atMs: number },
): Turn {
  return {
    id,
    items: [],
    itemsView: "notLoaded",
    status: end?.status ?? "inProgress",
    error: end?.error ?? null,
    startedAt: toSeconds(startedAtMs),
    completedAt: end ? toSeconds(end.atMs) : null,
    durationMs: end ? end.atMs - startedAtMs : null,
  };
}
