// Reads stored history items, whichever provider or program wrote them.
import * as z from "zod";
import { type ModelItem, textMessage } from "../protocol/model-items.ts";
import { parseJson } from "./json.ts";

/** Marks an `encrypted_content` that holds another wire format's reasoning, which only that format may be sent. */
export const SEAL = "heddle:";

const AgentMessage = z.object({
  author: z.string().catch("another agent"),
  content: z.array(z.object({ text: z.string().optional(), encrypted_content: z.string().optional() })).catch([]),
});

/** Reasoning state as an `encrypted_content`. `owner` names all that must be the same for it to be sent back. */
export const seal = (owner: string, state: object): string => `${SEAL}${owner}:${JSON.stringify(state)}`;

export function unseal<State>(
  owner: string,
  sealed: string | null | undefined,
  shape: z.ZodType<State>,
): State | undefined {
  const prefix = `${SEAL}${owner}:`;
  return sealed?.startsWith(prefix) ? shape.safeParse(parseJson(sealed.slice(prefix.length))).data : undefined;
}

/** OpenAI's ciphertexts are Fernet tokens, which all begin alike. */
const readable = (payload: string): string => (payload.startsWith("gAAAAA") ? "[encrypted, not readable]" : payload);

/** Mail between agents in a Codex history has an item type that the public APIs lack, so it becomes a message. */
export function parseItem(json: string): ModelItem {
  const item = JSON.parse(json) as ModelItem | { type: "agent_message" };
  if (item.type !== "agent_message") return item;
  const { author, content } = AgentMessage.parse(item);
  const lines = content.map((part) => part.text ?? readable(part.encrypted_content ?? ""));
  return textMessage("user", [`Message from the agent ${author}:`, ...lines].join("\n"));
}
