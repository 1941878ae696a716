// A session's way to its model: what it has learnt of that model, and the one function that calls it.
import type { ModelProfile } from "../../../src/model/catalogue/catalogue.ts";
import { priceFor } from "../../../src/model/catalogue/prices.ts";
import type { OptionalSetting } from "../../../src/model/conversation/amendments.ts";
import { BASE_INSTRUCTIONS } from "../../../src/model/conversation/base-instructions.ts";
import { overflow } from "../../../src/model/failures.ts";
import { ModelError, type ModelListener, type ModelReply, type ModelRequest } from "../../../src/model/types.ts";
import { byIdentity } from "../../../src/model/wire.ts";
import { HeddleError, messageOf } from "../../../src/protocol/errors.ts";
import type { TokenCounts, ToolSpec } from "../../../src/protocol/model-items.ts";
import { spawnOriginOf } from "../../../src/protocol/thread.ts";
import { costOf, NO_TOKENS, type Price } from "../../../src/protocol/usage.ts";
import { cancellable } from "../../../src/support/cancellable.ts";
import type { SessionParts, TurnParts } from "../parts.ts";
import { ContextMeter, type Preamble } from "./context-meter.ts";
import { type ModelSettings, modelSettingsOf } from "./model-settings.ts";

export interface Question extends Pick<ModelRequest, "input" | "tools" | "outputSchema"> {
  /** The tokens that it is expected to take. */
  tokens: number;
  without: readonly OptionalSetting[];
}

export interface Answer extends ModelReply {
  /** What counts against a budget. A provider that reports nothing must not make a budget endless. */
  spent: TokenCounts | null;
}

const toolsJson = byIdentity((tools: readonly ToolSpec[]) => JSON.stringify(tools));

export class ModelLink {
  readonly model: string;
  readonly meter = new ContextMeter();
  /** The settings that the provider has refused. */
  refusedSettings: readonly OptionalSetting[] = [];
  readonly #session: SessionParts;
  #profile: ModelProfile | undefined;
  #statedWindow = Number.POSITIVE_INFINITY;
  #fitted: { sources: readonly unknown[]; settings: ModelSettings } | undefined;
  #warned: Set<string> | undefined;

  constructor(session: SessionParts) {
    this.#session = session;
    this.model = session.config.settings.model;
  }

  get settings(): ModelSettings {
    if (!this.#profile) throw new Error("The model's profile is not known yet.");
    const sources = [this.#session.config, this.#profile, this.#statedWindow] as const;
    if (!this.#fitted?.sources.every((source, index) => source === sources[index]))
      this.#fitted = { sources, settings: modelSettingsOf(...sources) };
    return this.#fitted.settings;
  }

  get preamble(): Preamble {
    return [this.#instructions, toolsJson(this.#session.toolbox.specs)];
  }

  get #instructions(): string {
    return this.#session.config.settings.baseInstructions ?? BASE_INSTRUCTIONS;
  }

  hasProfile(): boolean {
    const { host, config } = this.#session;
    this.#profile ??= host.modelProfiles.known(config.runtime.provider, this.model);
    return this.#profile !== undefined;
  }

  async learnProfile(): Promise<void> {
    const { host, config } = this.#session;
    if (!this.hasProfile()) this.#profile = await host.modelProfiles.learn(config.runtime.provider, this.model);
  }

  /** The server may have been down, or started anew, since it was asked. */
  forgetProfile(): void {
    this.#profile = undefined;
  }

  /** The tokens of the next request, if `pending` joined the history first. */
  expectedTokens(pending?: readonly string[]): number {
    const { loaded, usage } = this.#session.conversation;
    return this.meter.expected(loaded, usage?.last, this.preamble, pending);
  }

  /** Undefined if the model's price is not known. */
  costOf(counts: TokenCounts): number | undefined {
    const price = this.#priceFor(counts.inputTokens);
    return price ? costOf(counts, price) : undefined;
  }

  warn(message: string): void {
    this.#session.transcript.notify("warning", { message });
  }

  warnOnce(message: string): void {
    if (this.#warned?.has(message)) return;
    this.#warned = (this.#warned ?? new Set<string>()).add(message);
    this.warn(message);
  }

  async ask(turn: TurnParts, question: Question, listener: ModelListener, signal: AbortSignal): Promise<Answer> {
    const { host, config, spec } = this.#session;
    const { profile, window } = this.settings;
    // Ollama never refuses a request that is too long. It drops the oldest messages and says nothing.
    if (profile.localServer === "Ollama" && question.tokens > window)
      throw new ModelError(
        `The request needs about ${question.tokens} tokens, and the window has ${window}.`,
        overflow(),
      );
    const request = this.#requestFor(question);
    const span = turn.span?.child("model", {
      "gen_ai.request.model": this.model,
      "gen_ai.provider.name": config.runtime.provider.id,
    });
    try {
      if (spec.budgeted) {
        const reserved = await cancellable(this.#reserve(turn, request, signal), signal);
        request.maxOutputTokens = Math.min(reserved, profile.maxOutputTokens ?? reserved);
      }
      const rateLimited = (waiting: boolean): void => {
        turn.detail = waiting ? `its turn under the rate limit of ${this.model}` : `model ${this.model}`;
      };
      rateLimited(false);
      const reply = await cancellable(
        host.streamModel(config.runtime.provider, request, { ...listener, rateLimited }, signal),
        signal,
      );
      const { usage } = reply;
      span?.end(null, {
        "gen_ai.usage.input_tokens": usage?.inputTokens,
        "gen_ai.usage.output_tokens": usage?.outputTokens,
      });
      const guess = spec.budgeted && !usage ? this.#estimate(request) : 0;
      return { ...reply, spent: guess ? { ...NO_TOKENS, inputTokens: guess, totalTokens: guess } : usage };
    } catch (error) {
      span?.end(messageOf(error));
      if (error instanceof ModelError) this.#statedWindow = error.failure.statedWindow ?? this.#statedWindow;
      throw error;
    }
  }

  /** Throws for a reply that stopped before its end. */
  requireWhole({ truncated, windowFull, usage }: Answer): void {
    if (!truncated) return;
    if (windowFull || (usage?.totalTokens ?? 0) >= this.settings.usableWindow)
      throw new ModelError("The model's reply was cut off at the end of its context window.", overflow());
    if (this.#session.spec.budgeted)
      throw new HeddleError("limit_reached", "The reply was cut off at the output tokens that token_budget allowed.");
    throw new ModelError("The model's reply was cut off at its limit on output tokens.", {
      info: "other",
      retryable: false,
    });
  }

  #requestFor({ input, tools, outputSchema, without }: Question): ModelRequest {
    const { config, spec, conversation } = this.#session;
    const { profile, effort, verbosity } = this.settings;
    const { id: threadId, sessionId, originator, source } = spec.thread;
    const { first } = conversation.loaded.effort;
    // The history says where the effort changes, so that the request's own stays the same.
    const keepsFirst = profile.effortUpdates && first !== null && effort !== "none" && profile.efforts?.includes(first);
    return {
      model: this.model,
      profile,
      instructions: this.#instructions,
      input,
      tools,
      outputSchema,
      effort: without.includes("effort") ? null : keepsFirst ? first : effort,
      verbosity: without.includes("verbosity") ? null : verbosity,
      summary: config.settings.summary,
      serviceTier: config.settings.serviceTier,
      maxOutputTokens: config.runtime.modelOverrides[this.model]?.maxOutputTokens ?? null,
      caller: { threadId, sessionId, originator, parentThreadId: spawnOriginOf(source)?.parent_thread_id ?? null },
    };
  }

  #priceFor(inputTokens: number): Price | null {
    const { settings, runtime } = this.#session.config;
    const configured = runtime.modelOverrides[this.model]?.price;
    return configured ?? priceFor(this.settings.profile.prices, inputTokens, settings.serviceTier);
  }

  #estimate({ instructions, tools, input }: ModelRequest): number {
    return this.meter.estimate([instructions, toolsJson(tools), ...input]);
  }

  async #reserve(turn: TurnParts, request: ModelRequest, signal: AbortSignal): Promise<number> {
    const { journal, conversation, peer } = this.#session;
    turn.detail = "tokens that other agents have reserved";
    // The last reservation must be settled on the main thread first.
    journal.emit({ type: "spent", spending: conversation.spending });
    await cancellable(journal.saved(), signal);
    const tokens = this.#estimate(request);
    return peer.call("reserveTokens", tokens, this.#priceFor(tokens));
  }
}
