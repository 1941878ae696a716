// What the parts of a session and of its turn know of each other, so that none of them needs the whole.
import type { SessionEvent } from "../../machines/session-setup.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import type { ModelProfiles, StreamModel } from "../../src/model/types.ts";
import type { JsonSchema } from "../../src/protocol/model-items.ts";
import type { TurnContext } from "../../src/tools/types.ts";
import type { SessionPort } from "./call-ports.ts";
import type { SessionSpec } from "./contract.ts";
import type { Conversation } from "./conversation.ts";
import type { Journal } from "./journal.ts";
import type { RemoteSpan } from "./remote-span.ts";
import type { Toolbox } from "./toolbox.ts";
import type { Transcript } from "./transcript.ts";

export interface SessionParts extends SessionPort {
  readonly host: SessionPort["host"] & {
    readonly home: string;
    launcher(): Promise<Launcher>;
    readonly streamModel: StreamModel;
    readonly modelProfiles: ModelProfiles;
  };
  readonly spec: SessionSpec;
  readonly journal: Journal;
  readonly transcript: Transcript;
  readonly conversation: Conversation;
  readonly toolbox: Toolbox;
  send(event: SessionEvent): void;
  closeRequests(): void;
  /** How the session came to be, the first time that this is asked. */
  takeOrigin(): SessionSpec["origin"] | null;
}

export interface TurnParts {
  readonly id: string;
  readonly session: SessionParts;
  readonly outputSchema: JsonSchema | null;
  readonly span: RemoteSpan | undefined;
  /** What the turn waits on when it is not waiting on its calls. */
  detail: string | null;
}

/** What tools and hooks are lent. It does not hold the turn, since a command may outlive that. */
export function lend({ id: turnId, session }: TurnParts, signal: AbortSignal): TurnContext {
  const { host, spec, config, transcript, journal } = session;
  return {
    home: host.home,
    thread: spec.thread,
    config,
    turnId,
    signal,
    notify: (method, params) => transcript.notify(method, { turnId, ...params }),
    backpressure: () => journal.backpressure(),
  };
}
