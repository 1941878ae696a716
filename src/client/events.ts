// What the server sends unasked, as types: its notifications, and its requests for approval.
import type { Verdict } from "../extensions/hooks/verdict.ts";
import type { Item, ThreadItem, Turn, TurnError } from "../protocol/items.ts";
import type { ModelItem, TokenCounts, TokenUsage } from "../protocol/model-items.ts";
import type { settingsView } from "../protocol/settings-view.ts";
import type { Thread, ThreadStatus } from "../protocol/thread.ts";
import type { RequestId } from "../protocol/wire.ts";

type OfThread = { threadId: string };
type OfTurn = OfThread & { turnId: string };
type OfItem = OfTurn & { itemId: string };
type Delta = OfItem & { delta: string };
type Notice = { summary: string; details: string | null };

interface HookRun {
  id: string;
  eventName: string;
  sourcePath: string;
  status: Verdict["status"] | "running";
  entries: Verdict["entries"];
  durationMs: number | null;
}

interface Notifications {
  "turn/started": OfThread & { turn: Turn; agent?: { rootThreadId: string; path: string } };
  "turn/completed": OfThread & { turn: Turn };
  "turn/diff/updated": OfTurn & { diff: string };
  "turn/plan/updated": OfTurn & {
    explanation: string | null;
    plan: { step: string; status: "pending" | "inProgress" | "completed" }[];
  };
  "item/started": OfTurn & { item: ThreadItem; startedAtMs: number };
  "item/completed": OfTurn & { item: ThreadItem; completedAtMs: number };
  "item/agentMessage/delta": Delta;
  "item/reasoning/summaryPartAdded": OfItem & { summaryIndex: number };
  "item/reasoning/summaryTextDelta": Delta & { summaryIndex: number };
  "item/reasoning/textDelta": Delta & { contentIndex: number };
  "item/commandExecution/outputDelta": Delta;
  "item/commandExecution/terminalInteraction": OfItem & { processId: string; stdin: string };
  "hook/started": OfTurn & { run: HookRun };
  "hook/completed": OfTurn & { run: HookRun };
  "rawResponse/completed": OfTurn & { responseId: string; usage: TokenCounts | null };
  "rawResponseItem/completed": OfTurn & { item: ModelItem };
  "serverRequest/resolved": OfThread & { requestId: RequestId };
  "mcpServer/startupStatus/updated": OfThread & {
    name: string;
    status: "starting" | "ready" | "failed";
    error: string | null;
  };
  "thread/started": { thread: Thread };
  "thread/status/changed": OfThread & { status: ThreadStatus };
  "thread/tokenUsage/updated": OfTurn & { tokenUsage: TokenUsage };
  "thread/settings/updated": OfThread & { threadSettings: ReturnType<typeof settingsView> };
  "thread/name/updated": OfThread & { threadName: string };
  "thread/project/updated": OfThread & { projectId: string | null };
  "thread/goal/cleared": OfThread;
  "thread/reverted": OfThread;
  "thread/archived": OfThread;
  "thread/unarchived": OfThread;
  "thread/deleted": OfThread;
  "thread/closed": OfThread;
  "heddle/tree/rejoined": OfThread;
  "project/changed": { projectId: string; changeType: "created" | "updated" | "deleted" };
  error: OfTurn & { error: TurnError; willRetry: boolean };
  warning: OfThread & { message: string };
  guardianWarning: OfThread & { message: string };
  configWarning: Notice & { path?: string };
  deprecationNotice: Notice;
  /** The library's own, never on the wire. It stands where a run dropped events that nobody had read. */
  "heddle/events/dropped": { count: number };
}

interface Approvals {
  "heddle/tool/requestApproval": OfItem & { tool: string; arguments: unknown };
  "item/commandExecution/requestApproval": OfItem &
    Pick<Item<"commandExecution">, "command" | "commandActions" | "cwd"> & { reason: string | null };
  "item/fileChange/requestApproval": OfItem & { reason: string | null };
  "mcpServer/elicitation/request": OfItem & { serverName: string; message: string };
}

type Messages<Table> = { [Method in keyof Table]: { method: Method; params: Table[Method] } }[keyof Table];

/** A notification. Testing `method` narrows `params`. */
export type HeddleEvent = Messages<Notifications>;

/** `pendingId` is its id for `heddle.answer`. */
export type ApprovalRequest = Messages<Approvals> & { params: { pendingId: string } };
