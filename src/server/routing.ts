// What a method's entry tells a cluster: which node serves a request, and what to do when it is sent a second time.
// A single server reads none of it.
import type { Turn } from "../protocol/items.ts";
import type { Store } from "../store/store.ts";

/** Stands for the tree that a request is about to make. */
export const NEW_TREE = Symbol("a new tree");

/** A tree's id. With null, no node knows the thread, so the client's own node serves the request and says so. */
export type Destination = string | typeof NEW_TREE | null;

/** What a method may consult to choose its destination. */
export interface TreeDirectory {
  readonly home: string;
  readonly store: Store;
  treeOf(threadId: string): Promise<string | null>;
  /** Null unless some node has the thread loaded. */
  treeOfLoaded(threadId: string): Promise<string | null>;
}

/** A request that was in flight when its link broke is sent again, and may have run already. */
export type Repeat =
  /** Running it twice does no more than running it once. */
  | "idempotent"
  /** It is put on record before it runs, and its reply afterwards. A repeat that finds no reply is refused. */
  | "recorded"
  /** The thread that it makes takes `reservedId`, by which a repeat finds it. */
  | "findThread"
  /** The message that it sends takes `reservedId`. A repeat that finds the message builds its reply from the turn. */
  | { findMessage(turn: Turn): object };

export type Routing<Params> =
  /** The node that the client is connected to serves it. It crosses no link, and so is never repeated. */
  | { route: "anyNode"; repeat?: never }
  | {
      /** `owner` is the node that hosts the tree of `params.threadId`, if that is given. */
      route: "owner" | "newTree" | ((params: Params, directory: TreeDirectory) => Promise<Destination>);
      repeat: Repeat;
    };
