// Replaces the model's history with the user's messages and a summary. The client's view keeps everything.
import {
  COMPACTION_PROMPT,
  compactedHistory,
  firstPassages,
  passagesOf,
  summaryMessage,
} from "../../../src/model/conversation/compaction.ts";
import { charsIn } from "../../../src/model/conversation/tokens.ts";
import { ModelError, type ModelListener } from "../../../src/model/types.ts";
import type { Item } from "../../../src/protocol/items.ts";
import { isCall, type ToolSpec, textMessage, textOf } from "../../../src/protocol/model-items.ts";
import { NO_TOKENS } from "../../../src/protocol/usage.ts";
import { ignore } from "../../../src/support/deferred.ts";
import { uuid } from "../../../src/support/uuid.ts";
import type { TurnParts } from "../parts.ts";
import type { ModelLink } from "./model-link.ts";

const NO_TOOLS: readonly ToolSpec[] = [];
/** A compaction that leaves this much of the limit has gained nothing. */
const FUTILE_SHARE = 0.8;
/** A provider that finds even this much text too long will find anything so. */
const MIN_PIECE_CHARS = 2000;

const isOverflow = (error: unknown): boolean =>
  error instanceof ModelError && error.failure.info === "contextWindowExceeded";

export class Compactor {
  readonly #turn: TurnParts;
  /** The provider's first count after this turn's last compaction: how small compacting can make the history. */
  #floor: number | "awaited" | null = null;

  constructor(turn: TurnParts) {
    this.#turn = turn;
  }

  isDue(link: ModelLink): boolean {
    const { loaded, inbox } = this.#turn.session.conversation;
    if (loaded.unansweredFrom === 0) return false;
    const pending = inbox.flatMap(({ modelItems }) => modelItems.map((item) => JSON.stringify(item)));
    return link.expectedTokens(pending) >= this.#limit(link);
  }

  /** Takes the count of a reply that has just come. */
  noteReply(link: ModelLink): void {
    if (this.#floor !== "awaited") return;
    this.#floor = this.#turn.session.conversation.usage?.last.totalTokens ?? 0;
    const { compactAt } = link.settings;
    if (this.#floor < compactAt * FUTILE_SHARE) return;
    link.warnOnce(
      `A compaction cannot get this thread well under its limit of ${compactAt} tokens, so the rest of the turn compacts later. ` +
        "Raise model_auto_compact_token_limit, or give the model a larger window.",
    );
  }

  async compact(link: ModelLink, afterOverflow: boolean, signal: AbortSignal): Promise<void> {
    const { session, id: turnId } = this.#turn;
    const { conversation, transcript, toolbox } = session;
    const item: Item<"contextCompaction"> = { type: "contextCompaction", id: uuid() };
    const input = conversation.loaded.input();
    const spoken = conversation.loaded.conversationIndexes().map((index) => input[index] as string);
    transcript.start(turnId, item);
    try {
      // With the same tools and items as the requests before it, this one is read from the provider's cache.
      const whole = await this.#ask(link, input, toolbox.specs, signal).catch((error: unknown) => {
        if (isOverflow(error) || (error instanceof ModelError && error.failure.refusal)) return null;
        throw error;
      });
      const summary = whole ?? (await this.#summariseInPieces(link, passagesOf(spoken), signal));
      const { window, usableWindow } = link.settings;
      const windowChars = window * link.meter.charsPerToken;
      // After an overflow the real window may be far smaller than it was taken to be.
      const refusedChars = afterOverflow ? charsIn(link.preamble) + charsIn(input) : windowChars;
      conversation.replace(turnId, compactedHistory(spoken, summary, Math.min(windowChars, refusedChars) / 4));
      conversation.count(turnId, NO_TOKENS, NO_TOKENS, usableWindow);
      transcript.complete(turnId, item);
      this.#floor = "awaited";
    } finally {
      transcript.drop(item.id);
    }
  }

  #limit(link: ModelLink): number {
    const { compactAt, window } = link.settings;
    const floor = typeof this.#floor === "number" ? this.#floor : 0;
    return floor < compactAt * FUTILE_SHARE
      ? compactAt
      : Math.max(compactAt, (floor + window) / 2, floor / FUTILE_SHARE);
  }

  /** For a history that does not fit in one request: each piece is read with the summary so far, so none is dropped. */
  async #summariseInPieces(link: ModelLink, passages: string[], signal: AbortSignal): Promise<string> {
    let summary = "";
    let roomChars = (link.settings.window / 2) * link.meter.charsPerToken;
    do {
      const piece = firstPassages(passages, roomChars);
      const items = [
        ...(summary ? [summaryMessage(summary)] : []),
        textMessage("user", `The conversation:\n\n${piece.join("\n\n")}`),
      ];
      try {
        summary =
          (await this.#ask(
            link,
            items.map((item) => JSON.stringify(item)),
            NO_TOOLS,
            signal,
          )) ?? noSummary();
        passages.splice(0, piece.length);
      } catch (error) {
        roomChars = Math.min(roomChars, charsIn(piece)) / 2;
        if (!isOverflow(error) || roomChars < MIN_PIECE_CHARS) throw error;
      }
    } while (passages.length > 0);
    return summary;
  }

  /** Null if the model called a tool instead. */
  async #ask(
    link: ModelLink,
    history: readonly string[],
    tools: readonly ToolSpec[],
    signal: AbortSignal,
  ): Promise<string | null> {
    const { conversation, config } = this.#turn.session;
    const prompt = JSON.stringify(textMessage("user", config.runtime.compactPrompt ?? COMPACTION_PROMPT));
    let [summary, called] = ["", false];
    const listener: ModelListener = {
      itemStarted: ignore,
      delta: ignore,
      itemDone(item) {
        if (item.type === "message") summary = textOf(item.content);
        called ||= isCall(item);
      },
      backpressure: () => undefined,
    };
    const input = [...history, prompt];
    const tokens = tools === NO_TOOLS ? link.meter.estimate(input) : link.expectedTokens([prompt]);
    const question = { input, tools, outputSchema: null, tokens, without: link.refusedSettings };
    const answer = await link.ask(this.#turn, question, listener, signal);
    if (answer.spent)
      conversation.count(
        this.#turn.id,
        answer.spent,
        conversation.usage?.last ?? NO_TOKENS,
        link.settings.usableWindow,
        link.costOf(answer.spent),
      );
    link.requireWhole(answer);
    return called ? null : summary.trim() ? summary : noSummary();
  }
}

function noSummary(): never {
  throw new ModelError("The model gave no summary, so the history was kept.", { info: "other", retryable: true });
}
