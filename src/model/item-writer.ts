// Builds Responses items from a stream that has only pieces of text and thought.
import { newId, type ReplySink } from "./wire.ts";

type Kind = "text" | "summary" | "reasoning";

export class ItemWriter {
  readonly #sink: ReplySink;
  /** Asked for a reasoning item's `encrypted_content` as it ends. */
  readonly #sealed: () => string | null;
  #open: { kind: Kind; id: string; text: string } | null = null;

  constructor(sink: ReplySink, sealed: () => string | null) {
    this.#sink = sink;
    this.#sealed = sealed;
  }

  /** Adds to the open item, after ending one of another kind. An empty piece only opens the item. */
  write(kind: Kind, text: string): void {
    const open = this.#open?.kind === kind ? this.#open : this.#start(kind);
    if (!text) return;
    const itemId = open.id;
    if (kind === "summary" && !open.text) this.#sink.delta({ type: "summaryPart", itemId, index: 0 });
    open.text += text;
    this.#sink.delta(kind === "text" ? { type: kind, itemId, text } : { type: kind, itemId, index: 0, text });
  }

  end(): void {
    if (!this.#open) return;
    const { kind, id, text } = this.#open;
    this.#open = null;
    if (kind === "text") {
      this.#sink.itemDone({ type: "message", id, role: "assistant", content: [{ type: "output_text", text }] });
      return;
    }
    this.#sink.itemDone({
      type: "reasoning",
      id,
      encrypted_content: this.#sealed(),
      summary: kind === "summary" && text ? [{ type: "summary_text", text }] : [],
      ...(kind === "reasoning" && text && { content: [{ type: "reasoning_text", text }] }),
    });
  }

  #start(kind: Kind): { kind: Kind; id: string; text: string } {
    this.end();
    const id = newId(kind === "text" ? "msg" : "rs");
    this.#open = { kind, id, text: "" };
    this.#sink.itemStarted(
      kind === "text"
        ? { type: "message", id, role: "assistant", content: [] }
        : { type: "reasoning", id, summary: [] },
    );
    return this.#open;
  }
}
