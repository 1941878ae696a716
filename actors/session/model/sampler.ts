// Asks the model for its next reply, streams that to the client, and starts its calls as they come.
import type { OptionalSetting } from "../../../src/model/conversation/amendments.ts";
import { charsIn } from "../../../src/model/conversation/tokens.ts";
import { ModelError, type ModelListener } from "../../../src/model/types.ts";
import type { Item } from "../../../src/protocol/items.ts";
import { annotated } from "../../../src/protocol/log.ts";
import {
  BYTES_PER_TOKEN,
  type CallItem,
  isCall,
  type JsonSchema,
  type ModelItem,
  type TokenCounts,
  textMessage,
  textOf,
} from "../../../src/protocol/model-items.ts";
import type { TurnParts } from "../parts.ts";
import { Amender } from "./amender.ts";
import type { Answer, ModelLink } from "./model-link.ts";

/** Room for the header and the note of a tool that has cut its own output to the limit. */
const OUTPUT_SLACK_CHARS = 500;
const CUT_OFF_NOTE = textMessage("developer", "Your last reply was cut off. Carry on from where it stopped.");

const schemaNote = (schema: JsonSchema): ModelItem =>
  textMessage(
    "developer",
    `Use your tools as needed. The last message of this turn must be nothing but JSON that matches this schema:\n${JSON.stringify(schema)}`,
  );

function shownAs(item: ModelItem & { id: string }): Item<"agentMessage"> | Item<"reasoning"> | null {
  const { id } = item;
  if (item.type === "message")
    return { type: "agentMessage", id, text: textOf(item.content), phase: item.phase ?? null };
  if (item.type !== "reasoning") return null;
  const texts = (parts: { text: string }[] | undefined): string[] => parts?.map(({ text }) => text) ?? [];
  return { type: "reasoning", id, summary: texts(item.summary), content: texts(item.content) };
}

export class Sampler {
  readonly callsMade: CallItem[] = [];
  readonly amender: Amender;
  /** The newest agent message. */
  answer: Item<"agentMessage"> | null = null;
  /** Set once an answer has missed the output schema. Its repair needs no tools, so any server may enforce the schema. */
  repairing = false;
  /** The most that the output of one of the newest calls may add to the history. */
  maxOutputChars = 0;
  readonly #turn: TurnParts;
  #toldSchema = false;

  constructor(turn: TurnParts) {
    this.#turn = turn;
    this.amender = new Amender(turn.session.conversation);
  }

  /** Comes before the turn's new input, since the API wants a user message after an update of the effort. */
  updateEffort({ settings: { profile, effort } }: ModelLink): void {
    const { conversation } = this.#turn.session;
    if (!profile.effortUpdates || effort === null) return;
    const { first, updated } = conversation.loaded.effort;
    // Thinking cannot be switched on by an update alone.
    const restarts = first === null || (first !== effort && (first === "none" || !profile.efforts?.includes(first)));
    if (restarts) conversation.add(null, annotated({ type: "effort", effort }));
    if ((updated ?? (restarts ? effort : first)) !== effort && conversation.inbox.length > 0)
      conversation.addItems(this.#turn.id, [{ type: "configuration_update", reasoning: { effort } }]);
  }

  /** After a compaction the model has to be told again. */
  reset(): void {
    this.#toldSchema = false;
    this.amender.reset();
  }

  makeCalls(calls: readonly CallItem[], link: ModelLink): void {
    const { session } = this.#turn;
    const configured = session.config.runtime.toolOutputTokenLimit * BYTES_PER_TOKEN + OUTPUT_SLACK_CHARS;
    this.maxOutputChars = Math.min(configured, (link.settings.window / 4) * link.meter.charsPerToken);
    this.callsMade.push(...calls);
    session.send({ type: "call.made" });
  }

  /** Says whether the reply made any calls. */
  async sample(link: ModelLink, signal: AbortSignal): Promise<boolean> {
    const { session, id: turnId } = this.#turn;
    const { conversation, transcript, toolbox } = session;
    const { effort, verbosity, warnings } = link.settings;
    for (const warning of warnings) link.warnOnce(warning);
    const without = [...link.refusedSettings, ...this.amender.without];
    const outputSchema = this.#formatFor(link, without);
    const history = conversation.loaded;
    // Servers take a request that ends with the model's own words for one to complete them, or refuse it.
    if (history.input().length === history.unansweredFrom) conversation.addItems(turnId, [CUT_OFF_NOTE]);

    const edited = this.amender.editedInput();
    const input = edited ?? history.input();
    const tokens = edited ? link.meter.estimate([...link.preamble, ...edited]) : link.expectedTokens();
    const addedChars = edited ? 0 : charsIn(input.slice(history.unansweredFrom));
    const started: string[] = [];
    const callsBefore = this.callsMade.length;
    try {
      const question = { input, tools: toolbox.specs, outputSchema, tokens, without };
      const answer = await link.ask(this.#turn, question, this.#listener(link, started), signal);
      this.amender.accept(link);
      this.#count(link, answer, addedChars);
      link.requireWhole(answer);
    } catch (error) {
      const sent = { effort, verbosity, "output format": outputSchema };
      const settings = (Object.keys(sent) as OptionalSetting[]).filter((name) => sent[name] && !without.includes(name));
      if (error instanceof ModelError && !error.failure.retryable && this.callsMade.length === callsBefore)
        this.amender.consider(error, link, settings);
      throw error;
    } finally {
      for (const id of started) transcript.drop(id);
    }
    return this.callsMade.length > callsBefore;
  }

  /** The schema for the provider to enforce. Where it cannot, the model is told the schema in words. */
  #formatFor(link: ModelLink, without: readonly OptionalSetting[]): JsonSchema | null {
    const { outputSchema: schema, session, id: turnId } = this.#turn;
    if (!schema) return null;
    const sparesTools = link.settings.formatAllowsTools || this.repairing || session.toolbox.specs.length === 0;
    if (sparesTools && schema.type === "object" && !without.includes("output format")) return schema;
    if (!this.#toldSchema) session.conversation.addItems(turnId, [schemaNote(schema)]);
    this.#toldSchema = true;
    return null;
  }

  #listener(link: ModelLink, started: string[]): ModelListener {
    const { session, id: turnId } = this.#turn;
    const { conversation, transcript, journal } = session;
    const callsBefore = this.callsMade.length;
    return {
      itemStarted(item) {
        const shown = shownAs(item);
        if (!shown) return;
        started.push(item.id);
        transcript.start(
          turnId,
          shown.type === "reasoning" ? { ...shown, summary: [], content: [] } : { ...shown, text: "" },
        );
      },
      delta: (delta) => transcript.delta(delta),
      itemDone: (given) => {
        this.amender.accept(link);
        // A call's id is also the id of its item in the client's view.
        const item = isCall(given) ? { ...given, call_id: conversation.loaded.unusedCallId(given.call_id) } : given;
        const followsCall = this.callsMade.length > callsBefore;
        conversation.add(turnId, followsCall ? { kind: "model", item, sameReply: true } : { kind: "model", item });
        const shown = shownAs(item);
        const completed = shown && transcript.complete(turnId, shown);
        if (completed?.type === "agentMessage") this.answer = completed;
        if (isCall(item)) this.makeCalls([item], link);
      },
      backpressure: () => journal.backpressure(),
    };
  }

  #count(link: ModelLink, { spent, usage, responseId }: Answer, addedChars: number): void {
    const { session, id: turnId } = this.#turn;
    const { conversation, transcript, spec } = session;
    const { profile, window, usableWindow } = link.settings;
    if (spec.rawEvents) transcript.notify("rawResponse/completed", { turnId, responseId, usage });
    if (!spent) return;
    const lostStart =
      profile.localServer === "Ollama" && wasTruncated(spent, conversation.usage?.last, addedChars, window);
    if (lostStart)
      link.warn(
        `Ollama dropped part of the conversation to fit its window of ${window} tokens, so the model answered without it.`,
      );
    // Counting the window as full makes the next step compact.
    conversation.count(
      turnId,
      spent,
      lostStart ? { ...spent, totalTokens: window } : spent,
      usableWindow,
      link.costOf(spent),
    );
  }
}

/** Whether a request filled the window, or could have and was counted as far smaller than it was. */
function wasTruncated(now: TokenCounts, before: TokenCounts | undefined, addedChars: number, window: number): boolean {
  if (now.inputTokens >= window) return true;
  const [earlier, mostCharsPerToken] = [before?.inputTokens ?? 0, 8];
  return earlier + addedChars > window && now.inputTokens < earlier + addedChars / mostCharsPerToken;
}
