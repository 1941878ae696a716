// The parts of a session, and of one of its calls, that running a tool needs.
import type { CallActivity } from "../../machines/session-effects.ts";
import type { Executor } from "../../src/environment/environment.ts";
import type { EntryOf } from "../../src/protocol/log.ts";
import type { CallItem } from "../../src/protocol/model-items.ts";
import type { ThreadConfig } from "../../src/protocol/runtime.ts";
import type { ThreadIdentity } from "../../src/protocol/thread.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { CallContext } from "../../src/tools/types.ts";
import type { ClientAsks } from "./client-asks.ts";
import type { SessionPeer, SessionSpec } from "./contract.ts";
import type { Journal } from "./journal.ts";

export interface SessionPort {
  readonly spec: Pick<SessionSpec, "thread" | "internal">;
  readonly config: ThreadConfig;
  readonly agentPath: string;
  readonly peer: Remote<SessionPeer>;
  readonly asks: ClientAsks;
  readonly journal: Pick<Journal, "send" | "emit" | "confirmed">;
  readonly transcript: { notify(method: string, params: object): void };
  readonly conversation: {
    readonly history: { readonly items: readonly string[] } | null;
    add(turnId: null, entry: EntryOf<"context">): void;
    awaitInput(timeoutMs: number, signal: AbortSignal): Promise<boolean>;
  };
  readonly host: { openExecutor(thread: ThreadIdentity): Promise<Executor> };
}

export interface CallPort {
  readonly item: CallItem;
  readonly context: CallContext;
  readonly span: { readonly id: number | null } | undefined;
  /** Shows the chart, and whoever asks why the thread is stuck, what the call is waiting for. */
  waitFor<Result>(activity: CallActivity, detail: string, wait: () => Promise<Result>): Promise<Result>;
  /** The user refused the call and wants the turn stopped, once the tool has recorded the refusal. */
  interruptTurnAfterwards(): void;
}
