// The two things that a turn asks of the model: a reply, or a summary.

import { BASE_INSTRUCTIONS } from "../../src/model/conversation/base-instructions.ts";
import { COMPACTION_PROMPT, compactedHistory, newerHalf } from "../../src/model/conversation/compaction.ts";
import { ModelError, type ModelListener, type ModelReply, type ModelRequest } from "../../src/model/types.ts";
import { HeddleError, messageOf } from "../../src/protocol/errors.ts";
import type { Item } from "../../src/protocol/items.ts";
import {
  BYTES_PER_TOKEN,
  isCall,
  type ModelItem,
  type TokenCounts,
  textMessage,
  textOf,
} from "../../src/protocol/model-items.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import { ignore } from "../../src/support/deferred.ts";
import { uuid } from "../../src/support/uuid.ts";
import { NO_TOKENS } from "./conversation.ts";
import type { RunningTurn } from "./running-turn.ts";

const NO_TOOLS: ModelRequest["tools"] = [];

const IMAGE_DATA = /;base64,[\w+/=]+/g;
const IMAGE_STAND_IN = " ".repeat(1500 * BYTES_PER_TOKEN);

const overflowed = (error: unknown): boolean =>
  error instanceof ModelError && error.failure.info === "contextWindowExceeded";

function shownAs(item: ModelItem & { id: string }): Item<"agentMessage"> | Item<"reasoning"> | null {
  const { id } = item;
  if (item.type === "message")
    return { type: "agentMessage", id, text: textOf(item.content), phase: item.phase ?? null };
  if (item.type !== "reasoning") return null;
  const texts = (parts: { text: string }[] | undefined): string[] => parts?.map(({ text }) => text) ?? [];
  return { type: "reasoning", id, summary: texts(item.summary), content: texts(item.content) };
}

function estimate({ instructions, input, tools }: ModelRequest): TokenCounts {
  // A picture costs what its pixels do, however long its data is.
  const tokensOf = (json: string): number =>
    Buffer.byteLength(json.replace(IMAGE_DATA, IMAGE_STAND_IN)) / BYTES_PER_TOKEN;
  const inputTokens = Math.ceil(
    [instructions, JSON.stringify(tools), ...input].reduce((total, json) => total + tokensOf(json), 0),
  );
  return { ...NO_TOKENS, inputTokens, totalTokens: inputTokens };
}

async function reserveOutput(turn: RunningTurn, request: ModelRequest): Promise<number> {
  turn.detail = "tokens that other agents have reserved";
  // The news that settles the last reservation must arrive first.
  await turn.session.journal.saved();
  turn.signal.throwIfAborted();
  return turn.session.peer.call("reserveTokens", estimate(request).inputTokens);
}

/** One request. What it cost is counted and its reservation is settled, however it ends. */
async function callModel(
  turn: RunningTurn,
  asked: Pick<ModelRequest, "input" | "tools" | "outputSchema">,
  listener: ModelListener,
  count: (reply: ModelReply) => void,
): Promise<void> {
  const { config, spec, journal, conversation } = turn.session;
  const { model, effort, summary, serviceTier, baseInstructions } = config.settings;
  const { id: threadId, sessionId, originator, source } = spec.thread;
  const request: ModelRequest = {
    ...asked,
    model,
    effort,
    summary,
    serviceTier,
    instructions: baseInstructions ?? BASE_INSTRUCTIONS,
    maxOutputTokens: null,
    caller: { threadId, sessionId, originator, parentThreadId: spawnOriginOf(source)?.parent_thread_id ?? null },
  };
  const span = turn.span?.child("model", {
    "gen_ai.request.model": model,
    "gen_ai.provider.name": config.runtime.provider.id,
  });
  try {
    if (spec.budgeted) request.maxOutputTokens = await reserveOutput(turn, request);
    turn.signal.throwIfAborted();
    turn.detail = `model ${model}`;
    const reply = await turn.session.host.streamModel(config.runtime.provider, request, listener, turn.signal);
    span?.end(null, {
      "gen_ai.usage.input_tokens": reply.usage?.inputTokens,
      "gen_ai.usage.output_tokens": reply.usage?.outputTokens,
    });
    turn.signal.throwIfAborted();
    // A provider that reports nothing must not make a budget endless.
    count(spec.budgeted && !reply.usage ? { ...reply, usage: estimate(request) } : reply);
    if (!reply.truncated) return;
    if (!spec.budgeted)
      throw new ModelError("The model's reply was cut off at its limit on output tokens.", {
        info: "other",
        retryable: false,
      });
    throw new HeddleError(
      "limit_reached",
      `The reply was cut off at the ${request.maxOutputTokens} output tokens that token_budget allowed.`,
    );
  } catch (error) {
    span?.end(messageOf(error));
    throw error;
  } finally {
    // The end of an aborted turn has settled already, and the next turn may have reserved since.
    if (!turn.signal.aborted) journal.tell({ type: "spent", tokens: conversation.tokens });
  }
}

/** Streams one reply to the client and starts its calls as they come. Says whether it made any. */
export async function sampleReply(turn: RunningTurn): Promise<boolean> {
  const { session, id: turnId } = turn;
  const { conversation, transcript, journal, toolbox, config } = session;
  const started: string[] = [];
  let calledTools = false;
  const listener: ModelListener = {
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
    itemDone(item) {
      conversation.add(turnId, calledTools ? { kind: "model", item, sameReply: true } : { kind: "model", item });
      const shown = shownAs(item);
      const completed = shown && transcript.complete(turnId, shown);
      if (completed?.type === "agentMessage") turn.answer = completed;
      if (!isCall(item)) return;
      calledTools = true;
      turn.callsMade.push(item);
      session.send({ type: "call.made" });
    },
    backpressure: () => journal.backpressure(),
  };
  const asked = { input: conversation.history?.input() ?? [], tools: toolbox.specs, outputSchema: turn.outputSchema };
  try {
    await callModel(turn, asked, listener, ({ usage, responseId }) => {
      if (session.spec.rawEvents) transcript.notify("rawResponse/completed", { turnId, responseId, usage });
      if (usage) conversation.count(turnId, usage);
    });
  } catch (error) {
    // Counting the window as full makes the next turn compact first.
    if (overflowed(error))
      conversation.count(turnId, NO_TOKENS, { ...NO_TOKENS, totalTokens: config.runtime.contextWindow });
    throw error;
  } finally {
    for (const id of started) transcript.drop(id);
  }
  return calledTools;
}

async function summarise(
  turn: RunningTurn,
  input: readonly string[],
  use: (summary: string, reply: ModelReply) => void,
): Promise<void> {
  const prompt = JSON.stringify(textMessage("user", turn.session.config.runtime.compactPrompt ?? COMPACTION_PROMPT));
  let summary = "";
  const listener: ModelListener = {
    itemStarted: ignore,
    delta: ignore,
    itemDone(item) {
      if (item.type === "message") summary = textOf(item.content);
    },
    backpressure: () => undefined,
  };
  try {
    await callModel(turn, { input: [...input, prompt], tools: NO_TOOLS, outputSchema: null }, listener, (reply) =>
      use(summary, reply),
    );
  } catch (error) {
    if (!overflowed(error) || input.length === 0) throw error;
    await summarise(turn, newerHalf(input), use);
  }
}

/** Replaces the model's history with the user's messages and a summary. The client's view keeps everything. */
export async function compactHistory(turn: RunningTurn): Promise<void> {
  const { conversation, transcript, config } = turn.session;
  const item: Item<"contextCompaction"> = { type: "contextCompaction", id: uuid() };
  const input = conversation.history?.input() ?? [];
  transcript.start(turn.id, item);
  try {
    await summarise(turn, input, (summary, { usage, truncated }) => {
      const whole = !truncated && summary.trim() !== "";
      conversation.count(turn.id, usage ?? NO_TOKENS, whole ? NO_TOKENS : conversation.usage?.last);
      if (truncated) return;
      if (!whole)
        throw new ModelError("The model gave no summary, so the history was kept.", { info: "other", retryable: true });
      conversation.replace(turn.id, compactedHistory(input, summary, config.runtime.contextWindow));
      transcript.complete(turn.id, item);
    });
  } finally {
    transcript.drop(item.id);
  }
}
