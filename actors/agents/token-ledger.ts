// Token budgets. A model call reserves the most that it could cost, so that concurrent calls cannot overshoot.
import { HeddleError } from "../../src/protocol/errors.ts";

/** The least that the Responses API lets a request ask for. */
const MIN_OUTPUT_TOKENS = 16;
/** A call that would be allowed less output than this waits for others to settle. */
const USEFUL_OUTPUT_TOKENS = 8000;
const MAX_OUTPUT_TOKENS = 32_000;

/** An agent, as far as budgets are concerned. */
export interface Payer {
  readonly id: string;
  readonly path: string;
  readonly ancestors: readonly Payer[];
  readonly tokenBudget: number | null;
}

interface Account {
  own: number;
  ownReserved: number;
  /** These two count the agent and its descendants. */
  spent: number;
  reserved: number;
}

interface Waiter {
  estimatedInput: number;
  resolve(outputCap: number): void;
  reject(error: unknown): void;
}

export class TokenLedger {
  readonly #budgetOf: (node: Payer) => number | null;
  readonly #accounts = new WeakMap<Payer, Account>();
  readonly #waiting = new Map<Payer, Waiter>();

  constructor(budgetOf: (node: Payer) => number | null) {
    this.#budgetOf = budgetOf;
  }

  tokensOf(node: Payer): number {
    return this.#accountOf(node).own;
  }

  /** Resolves with the call's cap on output tokens. */
  reserve(node: Payer, estimatedInput: number): Promise<number> {
    return new Promise((resolve, reject) => this.#serve(node, { estimatedInput, resolve, reject }));
  }

  /** Ends the agent's reservation, or its wait for one. `tokens` is its own total so far. */
  settle(node: Payer, tokens: number): void {
    const { own, ownReserved } = this.#accountOf(node);
    this.#book(node, Math.max(tokens - own, 0), -ownReserved);
    this.#waiting.get(node)?.reject(new HeddleError("turn_interrupted", "The call was withdrawn."));
    this.#waiting.delete(node);
    for (const [waiting, waiter] of this.#waiting) this.#serve(waiting, waiter);
  }

  #serve(node: Payer, waiter: Waiter): void {
    const { estimatedInput } = waiter;
    let cap = MAX_OUTPUT_TOKENS;
    for (const payer of [node, ...node.ancestors]) {
      const budget = this.#budgetOf(payer);
      if (budget === null) continue;
      const { spent, reserved } = this.#accountOf(payer);
      const left = budget - spent - estimatedInput;
      if (left < MIN_OUTPUT_TOKENS) {
        const figures = `${spent} of ${budget} are spent, and the next call needs about ${estimatedInput} for its input`;
        this.#waiting.delete(node);
        waiter.reject(new HeddleError("limit_reached", `The token_budget of ${payer.path} is used up: ${figures}.`));
        return;
      }
      // Half of what is free is left for others, unless that would leave this call too little to be of use.
      const free = left - reserved;
      const useful = Math.min(USEFUL_OUTPUT_TOKENS, left);
      cap = free < useful ? 0 : Math.min(cap, Math.max(useful, Math.floor(free / 2)));
    }
    if (cap === 0) {
      this.#waiting.set(node, waiter);
      return;
    }
    this.#waiting.delete(node);
    this.#book(node, 0, estimatedInput + cap);
    waiter.resolve(cap);
  }

  #book(node: Payer, spent: number, reserved: number): void {
    const mine = this.#accountOf(node);
    mine.own += spent;
    mine.ownReserved += reserved;
    for (const account of [mine, ...node.ancestors.map((ancestor) => this.#accountOf(ancestor))]) {
      account.spent += spent;
      account.reserved += reserved;
    }
  }

  #accountOf(node: Payer): Account {
    const account = this.#accounts.get(node) ?? { own: 0, ownReserved: 0, spent: 0, reserved: 0 };
    this.#accounts.set(node, account);
    return account;
  }
}
