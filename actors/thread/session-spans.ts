import type { Span } from "../../src/tracing/span.ts";
import type { SpanEvent } from "../session/contract.ts";

/** The open spans of one session. */
export class SessionSpans {
  /** The span of its newest turn. */
  turn: Span | undefined;
  readonly #open = new Map<number, { span: Span; callId: unknown }>();

  get(id: number | null): Span | undefined {
    return id === null ? undefined : this.#open.get(id)?.span;
  }

  ofCall(callId: string): Span | undefined {
    return [...this.#open.values()].find((open) => open.callId === callId)?.span;
  }

  note(event: SpanEvent, cause: Span): void {
    if ("failure" in event) {
      this.#open.get(event.id)?.span.end(event.failure, event.attributes, event.atMs);
      this.#open.delete(event.id);
      return;
    }
    const span = (this.get(event.parentId) ?? cause).child(event.name, event.attributes, event.atMs);
    this.#open.set(event.id, { span, callId: event.attributes["gen_ai.tool.call.id"] });
    if (event.parentId === null) this.turn = span;
  }

  abandon(reason: string): void {
    for (const { span } of this.#open.values()) span.end(reason);
    this.#open.clear();
  }
}
