// The changes with which a turn tries a refused request again. They reach the history only if the provider accepts it.
import {
  type Amendment,
  amendmentFor,
  cutOffender,
  type Edits,
  type OptionalSetting,
  type Refused,
} from "../../../src/model/conversation/amendments.ts";
import type { ModelError } from "../../../src/model/types.ts";
import { annotated } from "../../../src/protocol/log.ts";
import type { Conversation } from "../conversation.ts";
import type { ModelLink } from "./model-link.ts";

export class Amender {
  /** What to try next, after the last failure. */
  next: Amendment | undefined;
  readonly #conversation: Conversation;
  #applied: Amendment[] = [];
  #cause = "";

  constructor(conversation: Conversation) {
    this.#conversation = conversation;
  }

  get without(): OptionalSetting[] {
    return this.#applied.flatMap((amendment) => ("without" in amendment ? amendment.without : []));
  }

  get #edits(): Edits {
    return new Map(this.#applied.flatMap((amendment) => ("edits" in amendment ? [...amendment.edits] : [])));
  }

  /** The history as it is on trial, or undefined if it is unchanged. */
  editedInput(): string[] | undefined {
    return this.#applied.some((amendment) => "edits" in amendment)
      ? this.#items().filter((json) => json !== null)
      : undefined;
  }

  /** Looks for a cure for a failure. `settings` are the optional ones that the request had. */
  consider({ failure, message }: ModelError, link: ModelLink, settings: readonly OptionalSetting[]): void {
    const { unansweredFrom, refusedLength } = this.#conversation.loaded;
    const refused: Refused = { items: this.#items(), unansweredFrom, refusedLength, settings };
    if (failure.info === "contextWindowExceeded") {
      const { meter, preamble, settings } = link;
      const otherTokens = meter.estimate(preamble);
      this.next = cutOffender(refused, { window: settings.window, otherTokens, charsPerToken: meter.charsPerToken });
    } else if (failure.refusal) {
      const sent = refused.items.flatMap((json, index) => (json === null ? [] : [index]));
      const itemIndex = sent[failure.refusal.itemIndex ?? -1];
      this.next = amendmentFor(refused, { ...failure.refusal, itemIndex }, message);
      if (!this.next) this.#conversation.add(null, annotated({ type: "refused" }));
    }
    if (this.next) this.#cause = message;
  }

  apply(): void {
    if (this.next) this.#applied.push(this.next);
    this.next = undefined;
  }

  /** The provider has taken the request, so what was on trial now holds. */
  accept(link: ModelLink): void {
    if (this.#applied.length === 0) return;
    const edits = this.#edits;
    if (edits.size > 0) this.#conversation.edit(edits);
    // An output format is one turn's own, and the next may well be taken.
    link.refusedSettings = [...link.refusedSettings, ...this.without.filter((setting) => setting !== "output format")];
    const what = [...new Set(this.#applied.map(({ what }) => what))].join(" and ");
    link.warn(`The thread goes on without ${what}, which the provider would not take: ${this.#cause}`);
    this.reset();
  }

  reset(): void {
    this.#applied = [];
  }

  #items(): (string | null)[] {
    const edits = this.#edits;
    return this.#conversation.loaded
      .input()
      .map((json, index) => (edits.has(index) ? (edits.get(index) ?? null) : json));
  }
}
