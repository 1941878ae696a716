// Budgets of tokens and of money. A model call reserves the most that it could cost, so that concurrent calls cannot
// overshoot.
import { HeddleError } from "../../src/protocol/errors.ts";
import { NO_SPENDING, type Price, type Spending } from "../../src/protocol/usage.ts";

/** The least that the Responses API lets a request ask for. */
const MIN_OUTPUT_TOKENS = 16;
/** A call that would be allowed less output than this waits for others to settle. */
const USEFUL_OUTPUT_TOKENS = 8000;
const MAX_OUTPUT_TOKENS = 32_000;

const UNITS = ["tokens", "usd"] as const;
type Unit = (typeof UNITS)[number];
type Amounts = Record<Unit, number>;

/** An agent, as far as budgets are concerned. */
export interface Payer {
  readonly id: string;
  readonly path: string;
  readonly ancestors: readonly Payer[];
  readonly tokenBudget: number | null;
}

interface Account {
  own: Spending;
  ownReserved: Amounts;
  /** These two count the agent and its descendants. */
  spent: Amounts;
  reserved: Amounts;
}

interface Waiter {
  /** The cost of the call's input, and of each token of its output. */
  input: Amounts;
  perOutput: Amounts;
  hasPrice: boolean;
  resolve(outputCap: number): void;
  reject(error: unknown): void;
}

const NOTHING: Amounts = { tokens: 0, usd: 0 };

const amounts = (of: (unit: Unit) => number): Amounts => ({ tokens: of("tokens"), usd: of("usd") });

const dollars = (amount: number): string => `$${Number(amount.toPrecision(3))}`;

function usedUp(unit: Unit, { path }: Payer, spent: number, budget: number, input: number): string {
  return unit === "tokens"
    ? `The token_budget of ${path} is used up: ${spent} of ${budget} are spent, and the next call needs about ${input} for its input.`
    : `max_cost_usd is used up: ${dollars(spent)} of $${budget} are spent, and the next call needs about ${dollars(input)} for its input.`;
}

export class Ledger {
  readonly #budgetsOf: (node: Payer) => Record<Unit, number | null>;
  readonly #accounts = new WeakMap<Payer, Account>();
  readonly #waiting = new Map<Payer, Waiter>();

  constructor(budgetsOf: (node: Payer) => Record<Unit, number | null>) {
    this.#budgetsOf = budgetsOf;
  }

  /** Its own calls only. */
  spendingOf(node: Payer): Spending {
    return this.#accountOf(node).own;
  }

  /** Resolves with the call's cap on output tokens. */
  reserve(node: Payer, estimatedInput: number, price: Price | null): Promise<number> {
    const inputPrice = Math.max(price?.input ?? 0, price?.cacheWrite ?? 0);
    const input = { tokens: estimatedInput, usd: (estimatedInput * inputPrice) / 1e6 };
    const perOutput = { tokens: 1, usd: (price?.output ?? 0) / 1e6 };
    return new Promise((resolve, reject) =>
      this.#serve(node, { input, perOutput, hasPrice: price !== null, resolve, reject }),
    );
  }

  /** Ends the agent's reservation, or its wait for one. `spending` is its own total so far. */
  settle(node: Payer, spending: Spending): void {
    const account = this.#accountOf(node);
    const { own, ownReserved } = account;
    if (spending.totalTokens > own.totalTokens) account.own = spending;
    const spent = { tokens: account.own.totalTokens - own.totalTokens, usd: account.own.costUsd - own.costUsd };
    this.#book(
      node,
      spent,
      amounts((unit) => -ownReserved[unit]),
    );
    this.#waiting.get(node)?.reject(new HeddleError("turn_interrupted", "The call was withdrawn."));
    this.#waiting.delete(node);
    for (const [waiting, waiter] of this.#waiting) this.#serve(waiting, waiter);
  }

  #serve(node: Payer, waiter: Waiter): void {
    const cap = this.#capFor(node, waiter);
    if (cap === 0) {
      this.#waiting.set(node, waiter);
      return;
    }
    this.#waiting.delete(node);
    if (typeof cap === "string") waiter.reject(new HeddleError("limit_reached", cap));
    else {
      this.#book(
        node,
        NOTHING,
        amounts((unit) => waiter.input[unit] + cap * waiter.perOutput[unit]),
      );
      waiter.resolve(cap);
    }
  }

  /** The output tokens that every budget allows, 0 if the call must wait, or why it can never be made. */
  #capFor(node: Payer, { input, perOutput, hasPrice }: Waiter): number | string {
    let cap = MAX_OUTPUT_TOKENS;
    for (const payer of [node, ...node.ancestors]) {
      const budgets = this.#budgetsOf(payer);
      const { spent, reserved } = this.#accountOf(payer);
      for (const unit of UNITS) {
        const budget = budgets[unit];
        if (budget === null) continue;
        if (unit === "usd" && !hasPrice)
          return "max_cost_usd is set, but the model's price is not known. Give it under [heddle.prices.MODEL].";
        const room = budget - spent[unit] - input[unit];
        if (room < MIN_OUTPUT_TOKENS * perOutput[unit]) return usedUp(unit, payer, spent[unit], budget, input[unit]);
        // Adding and taking away fractions leaves a trace of a reservation where there is none.
        const othersHold = reserved.tokens === 0 ? 0 : reserved[unit];
        if (perOutput[unit] === 0) {
          if (room < othersHold) cap = 0;
          continue;
        }
        // Half of what is free is left for others, unless that would leave this call too little to be of use.
        const free = Math.floor((room - othersHold) / perOutput[unit]);
        const useful = Math.min(USEFUL_OUTPUT_TOKENS, Math.floor(room / perOutput[unit]));
        cap = free < useful ? 0 : Math.min(cap, Math.max(useful, Math.floor(free / 2)));
      }
    }
    return cap;
  }

  #book(node: Payer, spent: Amounts, reserved: Amounts): void {
    const mine = this.#accountOf(node);
    mine.ownReserved = amounts((unit) => mine.ownReserved[unit] + reserved[unit]);
    for (const account of [mine, ...node.ancestors.map((ancestor) => this.#accountOf(ancestor))]) {
      account.spent = amounts((unit) => account.spent[unit] + spent[unit]);
      account.reserved = amounts((unit) => account.reserved[unit] + reserved[unit]);
    }
  }

  #accountOf(node: Payer): Account {
    return this.#accounts.getOrInsertComputed(node, () => ({
      own: NO_SPENDING,
      ownReserved: NOTHING,
      spent: NOTHING,
      reserved: NOTHING,
    }));
  }
}
