// What a session gives a tool or a hook to work with.
import type { ThreadItem } from "../protocol/items.ts";
import type { ThreadConfig } from "../protocol/runtime.ts";
import type { ThreadIdentity } from "../protocol/thread.ts";

export interface ApprovalRequest {
  method:
    | "item/commandExecution/requestApproval"
    | "item/fileChange/requestApproval"
    | "mcpServer/elicitation/request"
    | "heddle/tool/requestApproval";
  /** The request's own fields; the session adds `threadId`, `turnId`, `itemId` and `startedAtMs`. */
  params: Record<string, unknown>;
  /** All that would be done, for an automatic reviewer and for whoever asks why the thread waits. */
  action: string;
  /** After `acceptForSession`, a request whose keys have all been accepted is not asked again. */
  keys: string[];
  /** The call has had effects already, so after a restart it is not made again. */
  hasStarted?: boolean;
}

/** What tools and hooks may do within a turn. */
export interface TurnContext {
  readonly home: string;
  readonly thread: ThreadIdentity;
  readonly config: ThreadConfig;
  readonly turnId: string;
  /** Aborts if the turn is interrupted or fails while this call or hook runs, and never afterwards. */
  readonly signal: AbortSignal;
  /** Sends a notification; the session adds `threadId` and `turnId`. It still works after the turn. */
  notify(method: string, params: Record<string, unknown>): void;
  /** Pending while the client is behind. */
  backpressure(): Promise<void> | undefined;
}

export interface CallContext extends TurnContext {
  /** The session completes, as failed, a started item whose call an interrupt cuts short. */
  startItem(item: ThreadItem): void;
  /** May come after the call or its turn, as for a command that lives on. A second completion is ignored. */
  completeItem(item: ThreadItem): void;
  /** Asks the user or the automatic reviewer. Anything but consent is false; "cancel" also interrupts the turn. */
  approve(request: ApprovalRequest): Promise<boolean>;
  /** Whether the user has accepted these keys for the session. It still works after the call. */
  isApproved(keys: string[]): boolean;
  /** Says what the call is waiting on. */
  describe(detail: string): void;
}
