// All that a thread needs from the rest of the server.

import type { ConfigLoader } from "../../src/config/config-loader.ts";
import type { AgentStatus, SpawnOptions } from "../../src/protocol/agents.ts";
import type { HeddleError } from "../../src/protocol/errors.ts";
import type { Trace } from "../../src/protocol/inspection.ts";
import type { ThreadRecord } from "../../src/protocol/thread.ts";
import type { Price } from "../../src/protocol/usage.ts";
import type { WorkspaceAction, WorkspaceResults } from "../../src/protocol/workspaces.ts";
import type { AddressedMail, Store } from "../../src/store/store.ts";
import type { Span, Tracing } from "../../src/tracing/span.ts";
import type { Clients } from "../clients/clients.ts";
import type { AgentHandle, SessionPeer, SessionPool } from "../session/contract.ts";
import type { LoadedThread, ThreadCommands } from "./contract.ts";
import type { Extensions } from "./extensions.ts";
import type { Mailboxes } from "./mailboxes.ts";
import type { McpServices } from "./mcp-services.ts";
import type { Defaults, Placement } from "./spawn-request.ts";

/** The manager, as threads see it. */
export interface Registry {
  readonly entries: ReadonlyMap<string, ThreadCommands>;
  /** Rejects if the id is taken, or if the server is shutting down. */
  publish(thread: ThreadCommands): Promise<void>;
  /** Does nothing if another thread holds the id. `because` is what `explain` will say. */
  unpublish(thread: ThreadCommands, because?: string): void;
  explain(threadId: string, error: HeddleError): HeddleError;
}

/** What a session asks of other agents, with the thread that asks. */
export interface AgentRequests {
  spawn(parent: LoadedThread, options: SpawnOptions & { span?: Span }): Promise<AgentHandle>;
  address(caller: LoadedThread, target: string, forTask: boolean): Promise<AgentHandle>;
  interrupt(caller: LoadedThread, target: string): Promise<AgentHandle>;
  close(caller: LoadedThread, target: string): Promise<AgentHandle>;
  actOnWorkspace(
    caller: LoadedThread,
    target: string,
    action: WorkspaceAction,
  ): Promise<WorkspaceResults[WorkspaceAction]>;
  list(caller: LoadedThread, pathPrefix: string | null): Promise<AgentHandle[]>;
  takeSlot(caller: LoadedThread): Promise<void>;
  releaseSlot(caller: LoadedThread): void;
  reserveTokens(caller: LoadedThread, estimatedInput: number, price: Price | null): Promise<number>;
  review(caller: LoadedThread, action: string, recentUserText: string): ReturnType<SessionPeer["review"]>;
}

export interface DeliveryOptions {
  completesTask?: boolean;
  /** The store could not take the mail, so this is the only copy. */
  unsaved?: boolean;
}

/** How a thread and its subagent tree keep each other informed. */
export interface TreeMembership {
  /** Runs `load` with a stored subagent's position in its tree. Refuses while its part of the tree is being closed. */
  withPlacement<Result>(record: ThreadRecord, load: (placement?: Placement) => Promise<Result>): Promise<Result>;
  hasRunningDescendants(thread: LoadedThread): boolean;
  deliver(sender: LoadedThread, addressed: AddressedMail, options: DeliveryOptions): void;
  /** Offers the stored mail of the thread's tree again. */
  redeliver(thread: LoadedThread): void;
  noteStatus(thread: LoadedThread, status: AgentStatus): void;
  noteTokens(thread: LoadedThread): void;
  noteSessionEnd(thread: LoadedThread): void;
  noteUnloaded(thread: LoadedThread): void;
  closeEphemeralDescendants(thread: LoadedThread, because: string | undefined): Promise<void>;
}

export interface SessionEnd {
  id: string;
  record: ThreadRecord;
  /** Null if it ended in good order. */
  error: HeddleError | null;
  wasRegistered: boolean;
  /** A session that went down with its worker has none. */
  trace: Trace | undefined;
}

export interface ThreadServices {
  readonly registry: Registry;
  readonly mailboxes: Mailboxes;
  readonly store: Store;
  readonly pool: SessionPool;
  readonly configs: Pick<ConfigLoader, "resolve" | "adjust" | "mcpServers">;
  readonly defaults: Defaults;
  readonly clients: Clients;
  readonly agents: AgentRequests & TreeMembership;
  readonly mcp: McpServices;
  readonly extensions: Extensions;
  readonly tracing: Tracing | undefined;
  /** These two are for inspection. */
  readonly totals: { turns: number; tokens: number };
  readonly endedSessions: { add(end: SessionEnd): void };
}
