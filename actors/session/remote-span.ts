import type { Remote } from "../../src/support/remote.ts";
import type { Attributes, Span } from "../../src/tracing/span.ts";
import type { SessionPeer } from "./contract.ts";

const nowMs = (): number => performance.timeOrigin + performance.now();

let nextId = 0;

/** A span that the main thread makes for a session. One with a null id stands for whatever caused the session's turn. */
export class RemoteSpan implements Span {
  readonly id: number | null;
  readonly #peer: Remote<SessionPeer>;

  constructor(peer: Remote<SessionPeer>, id: number | null = null) {
    this.#peer = peer;
    this.id = id;
  }

  child(name: string, attributes: Attributes = {}): RemoteSpan {
    const id = nextId++;
    this.#peer.cast("trace", { id, parentId: this.id, name, attributes, atMs: nowMs() });
    return new RemoteSpan(this.#peer, id);
  }

  end(failure: string | null, attributes: Attributes = {}): void {
    if (this.id !== null) this.#peer.cast("trace", { id: this.id, failure, attributes, atMs: nowMs() });
  }
}
