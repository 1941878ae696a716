// Rearranges a history for the APIs that want one system prompt, alternating roles, and each result right after its call.
import {
  type CallItem,
  type ContentPart,
  isCall,
  isOutput,
  type MessageItem,
  type OutputItem,
  type ReasoningItem,
  type ToolOutput,
  textOf,
} from "../protocol/model-items.ts";
import type { FlatTools } from "./flat-tools.ts";
import { uniqueNames } from "./names.ts";
import { parseItem } from "./stored-items.ts";
import type { ModelRequest } from "./types.ts";
import { NO_IMAGES } from "./wire.ts";

export interface AnsweredCall {
  type: "call";
  id: string;
  name: string;
  input: Record<string, unknown>;
  output: ContentPart[];
  sealed: string | undefined;
}

/** What the model said, and then what it was told besides the outputs of its calls. */
export interface Round {
  said: ({ type: "text"; text: string } | ReasoningItem | AnsweredCall)[];
  told: ContentPart[];
  /** The effort from the model's next words on, if it changes here. */
  effort?: string;
}

export interface Conversation {
  system: string;
  /** The first has nothing `said`; every other has a text or a call. Each has a call or something `told`. */
  rounds: Round[];
}

/** OpenAI's limit for Chat Completions. */
const MAX_CALL_ID_LENGTH = 40;

const text = (words: string): ContentPart => ({ type: "input_text", text: words });

export const callsOf = ({ said }: Round): AnsweredCall[] => said.filter((entry) => entry.type === "call");

export const joinedText = (parts: readonly object[]): string =>
  parts.flatMap((part) => ("text" in part ? [part.text] : [])).join("\n\n");

/** For the APIs whose tool results hold text only: each call's text, and what follows them, their images first. */
export function textResults(round: Round): { results: { id: string; text: string }[]; told: ContentPart[] } {
  const told: ContentPart[] = [];
  const results = callsOf(round).map(({ id, output }) => {
    const images = output.filter(({ type }) => type === "input_image");
    if (images.length > 0) told.push(text(`Images from the tool call ${id}:`), ...images);
    return { id, text: joinedText(output) || (images.length > 0 ? "The images follow." : "") };
  });
  return { results, told: [...told, ...round.told] };
}

class Arranger {
  readonly system: string[] = [];
  readonly rounds: Round[];
  #round: Round = { said: [], told: [] };
  /** Whether the model's next words begin a new round. */
  #answered = true;
  /** Reasoning is kept only if the model went on to say something. */
  #thoughts: ReasoningItem[] = [];
  readonly #unanswered = new Map<string, AnsweredCall>();
  readonly #uniqueId = uniqueNames(MAX_CALL_ID_LENGTH);
  readonly #tools: FlatTools;
  readonly #legalId: (id: string) => string;
  readonly #images: boolean;

  constructor(tools: FlatTools, legalId: (id: string) => string, images: boolean) {
    this.#images = images;
    this.#tools = tools;
    this.#legalId = legalId;
    this.rounds = [this.#round];
  }

  message({ role, content }: MessageItem): void {
    const parts = this.#partsOf(content);
    const words = textOf(parts);
    if (role === "user") this.#tell(parts);
    else if (!words) return;
    else if (role === "assistant") this.#say({ type: "text", text: words });
    else if (this.rounds.length === 1 && this.#round.told.length === 0) this.system.push(words);
    // Moving a later note into the system prompt would lose its place, and the provider's cache.
    else this.#tell([text(`<system_note>\n${words}\n</system_note>`)]);
  }

  reasoning(item: ReasoningItem): void {
    this.#thoughts.push(item);
  }

  call(item: CallItem): void {
    const { name, input } = this.#tools.flatten(item);
    if (this.#tools.functions.length === 0) {
      // Some servers refuse past calls in a request that offers no tools, such as one for a summary.
      this.#say({ type: "text", text: `[Call ${item.call_id}: ${name} ${JSON.stringify(input)}]` });
      return;
    }
    const id = this.#uniqueId(this.#legalId(item.call_id));
    const call: AnsweredCall = {
      type: "call",
      id,
      name,
      input,
      output: [text("The call was aborted.")],
      sealed: item.sealed,
    };
    this.#unanswered.set(item.call_id, call);
    this.#say(call);
  }

  output({ call_id, output }: OutputItem): void {
    const call = this.#unanswered.get(call_id);
    this.#unanswered.delete(call_id);
    if (!call) this.#tell([text(`[Output of call ${call_id}]`), ...this.#partsOf(output)]);
    else {
      call.output = this.#partsOf(output);
      this.#answered ||= this.#round.said.includes(call);
    }
  }

  changeEffort(effort: string | undefined): void {
    this.#round.effort = effort ?? this.#round.effort;
  }

  /** Only text that is not blank, and images: these APIs refuse the rest. */
  #partsOf(content: ToolOutput): ContentPart[] {
    return (typeof content === "string" ? [text(content)] : content)
      .filter((part) => (part.type === "input_image" ? part.image_url : part.text?.trim()))
      .map((part) => (part.type === "input_image" && !this.#images ? text(NO_IMAGES) : part));
  }

  #say(entry: Round["said"][number]): void {
    if (this.#answered) {
      this.#round = { said: [], told: [] };
      this.rounds.push(this.#round);
      this.#answered = false;
    }
    this.#round.said.push(...this.#thoughts.splice(0), entry);
  }

  #tell(parts: ContentPart[]): void {
    if (parts.length === 0) return;
    this.#round.told.push(...parts);
    this.#thoughts = [];
    this.#answered = true;
  }
}

/** Items of other types, such as those of OpenAI's hosted tools, have no counterpart and are left out. */
export function conversationOf(request: ModelRequest, tools: FlatTools, legalId: (id: string) => string): Conversation {
  const arranger = new Arranger(tools, legalId, request.profile.images);
  for (const json of request.input) {
    const item = parseItem(json);
    if (item.type === "message") arranger.message(item);
    else if (item.type === "reasoning") arranger.reasoning(item);
    else if (isCall(item)) arranger.call(item);
    else if (isOutput(item)) arranger.output(item);
    else if (item.type === "configuration_update") arranger.changeEffort(item.reasoning?.effort);
  }
  const { system, rounds } = arranger;
  // A conversation must begin and end with the user.
  for (const round of rounds) {
    if (round.told.length === 0 && callsOf(round).length === 0) round.told.push(text("Continue."));
  }
  return { system: [request.instructions, ...system].filter(Boolean).join("\n\n"), rounds };
}
