import type { Store } from "../../src/store/store.ts";
import type { Trees } from "../agents/trees.ts";
import type { Clients } from "../clients/clients.ts";
import type { SessionPeer, SessionPool } from "../session/contract.ts";
import type { Timeline } from "../session/timeline.ts";
import type { LoadedThread, SessionView, Threads } from "../thread/contract.ts";
import type { SessionLink } from "../thread/session-link.ts";
import type { EndedSessions } from "./ended-sessions.ts";

/** All that inspection looks at. It changes none of it. */
export interface Inspected {
  readonly managerTimeline: Pick<Timeline, "current" | "trace">;
  readonly threads: Pick<Threads, "get" | "list">;
  readonly trees: Pick<Trees, "ofLoaded">;
  readonly clients: Pick<Clients, "join" | "leave">;
  readonly pool: Pick<SessionPool, "hosts">;
  readonly store: Pick<Store, "list">;
  /** Since the server started. */
  readonly totals: Readonly<{ turns: number; tokens: number }>;
  readonly endedSessions: EndedSessions;
}

export type HostedSession = SessionView & { readonly thread: LoadedThread };

/** The pool types its sessions only as peers, but each of them is a `SessionLink`. */
export const hostedSession = (peer: SessionPeer): HostedSession => peer as SessionLink;
