// The shape of an entry in the method table, and what its handler is given.
import type * as z from "zod";
import type { Agents } from "../../actors/agents/agents.ts";
import type { Clients } from "../../actors/clients/clients.ts";
import type { Connection, MethodSchema } from "../../actors/clients/connection.ts";
import type { ThreadAccess, Threads } from "../../actors/thread/contract.ts";
import type { McpServices } from "../../actors/thread/mcp-services.ts";
import type { ConfigLoader } from "../config/config-loader.ts";
import type { RequestId } from "../protocol/wire.ts";
import type { Store } from "../store/store.ts";
import type { Span } from "../tracing/span.ts";
import type { Nodes } from "./nodes.ts";
import type { Routing } from "./routing.ts";

export interface Services {
  readonly home: string;
  readonly store: Store;
  readonly configs: ConfigLoader;
  readonly threads: Threads;
  readonly agents: Pick<
    Agents,
    "tasks" | "withSubtree" | "workspaces" | "report" | "usage" | "assign" | "spawn" | "hasRunningDescendants"
  >;
  readonly clients: Pick<Clients, "broadcast" | "requests">;
  readonly mcp: Pick<McpServices, "hub">;
  readonly nodes: Nodes;
}

export interface Context extends Services {
  readonly connection: Connection;
  readonly requestId: RequestId;
  readonly span: Span | undefined;
  /** The id for the thread or message that the request makes, by which a repeat of the request can find it. */
  readonly reservedId?: string;
  /** Runs after a successful reply, and before the thread's next request. */
  afterReply(work: () => void): void;
  /** Runs after the reply, successful or not. */
  finally(work: () => void): void;
}

export interface ThreadContext extends Context {
  /** The thread in whose mailbox the request runs. */
  readonly target: ThreadAccess;
}

export interface MethodEntry<Schema extends z.ZodType, Result, Given> extends MethodSchema {
  params: Schema;
  /** Returns or throws, and never replies itself. */
  handle(params: z.output<Schema>, context: Given): Result | Promise<Result>;
}

export interface MailboxChoice<Params> {
  /** The id of the thread whose mailbox it enters. By default that is `params.threadId`. */
  mailbox(params: Params, services: Services): string;
  /**
   * Runs first in that mailbox, and returns the id of the thread that the request is really about. If that is another,
   * the request leaves the first mailbox before it enters the second, so two such requests cannot block each other.
   */
  locate?(params: Params, context: ThreadContext): Promise<string>;
}

export type Method = MethodEntry<z.ZodType, unknown, ThreadContext> & Routing<never> & Partial<MailboxChoice<unknown>>;

export type MethodTable = Readonly<Record<string, Method>>;

/** A method that waits for no thread. Its schema types its handler. */
export const method = <Schema extends z.ZodType, Result>(
  entry: MethodEntry<Schema, Result, Context> & Routing<z.output<Schema>>,
): typeof entry => entry;

/** A method that runs in a thread's mailbox, and so may send that thread commands. */
export const threadMethod = <Schema extends z.ZodType<{ threadId: string }>, Result>(
  entry: MethodEntry<Schema, Result, ThreadContext> &
    Routing<z.output<Schema>> &
    Partial<MailboxChoice<z.output<Schema>>>,
): typeof entry & MailboxChoice<z.output<Schema>> => ({ mailbox: ({ threadId }) => threadId, ...entry });
