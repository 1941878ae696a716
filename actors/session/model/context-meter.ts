// How full the model's window is: what the provider last counted, and an estimate of what has been added since.
import type { History } from "../../../src/model/conversation/history.ts";
import { charsIn, tokensIn } from "../../../src/model/conversation/tokens.ts";
import { BYTES_PER_TOKEN, type TokenCounts } from "../../../src/protocol/model-items.ts";

/** The instructions and the tools as JSON: what every request has besides the history. */
export type Preamble = readonly string[];

export class ContextMeter {
  /** Below the usual rate for some scripts and some models. It is learnt from the provider's counts. */
  charsPerToken: number = BYTES_PER_TOKEN;

  /** The tokens of the next request, if `pending` joined the history first. */
  expected(
    history: History,
    last: TokenCounts | undefined,
    preamble: Preamble,
    pending: readonly string[] = [],
  ): number {
    const input = history.input();
    if (!last?.totalTokens || history.unansweredFrom === 0) return this.estimate([...preamble, ...input, ...pending]);
    const added = input.slice(history.unansweredFrom);
    const countedChars = charsIn(preamble) + history.size - charsIn(added);
    this.charsPerToken = Math.max(1, Math.min(BYTES_PER_TOKEN, countedChars / Math.max(last.inputTokens, 1)));
    return last.totalTokens + this.estimate([...added, ...pending]);
  }

  estimate(jsons: readonly string[]): number {
    return tokensIn(jsons, this.charsPerToken);
  }
}
