// The model's side of a rollout.
import * as z from "zod";
import type { LogEntry } from "../../protocol/log.ts";
import { ModelItem, textMessage, textOf } from "../../protocol/model-items.ts";

const Raw = z.looseObject({
  type: z.string().regex(/^[a-z][a-z0-9_]*$/, "is not the name of a type of item"),
  internal_chat_message_metadata_passthrough: z.object({ content_item_kinds: z.array(z.string()).nullish() }).nullish(),
});

/** Codex records these beside the model's history and never sends them. */
const BOOKKEEPING = ["ghost_snapshot", "other"];

const CONTEXT_OPENING =
  /^(<(environment_context|user_instructions|permissions instructions|skills_instructions|multi_agent_\w+)>|# AGENTS\.md instructions)/;

export interface ModelEntries {
  entries: LogEntry[];
  /** Codex records these nowhere but in the message that carries them. */
  developerInstructions?: string;
}

export function readModelItem(payload: unknown): ModelEntries {
  const { internal_chat_message_metadata_passthrough: notes, ...raw } = Raw.parse(payload);
  if (BOOKKEEPING.includes(raw.type)) return { entries: [] };
  if (raw.type === "reasoning" && raw.content === null) delete raw.content;
  if (raw.type === "function_call_output") raw.call_id ??= "";
  const item = ModelItem.parse(raw);
  if (item.type !== "message" || item.role === "assistant") return { entries: [{ kind: "model", item }] };

  const kinds = notes?.content_item_kinds ?? [];
  const given = item.content[kinds.indexOf("generic.developer_instructions")];
  const isContext = given || (!kinds.includes("user.text") && CONTEXT_OPENING.test(textOf(item.content.slice(0, 1))));
  return {
    entries: [isContext ? { kind: "context", items: [item] } : { kind: "model", item }],
    developerInstructions: given && textOf([given]),
  };
}

const Compacted = z.object({ message: z.string().default(""), replacement_history: z.array(z.unknown()).nullish() });

export function readCompaction(payload: unknown): LogEntry[] {
  const { message, replacement_history: history } = Compacted.parse(payload);
  return [
    { kind: "compacted" },
    ...(history ?? [textMessage("user", message)]).flatMap((item) => readModelItem(item).entries),
  ];
}
