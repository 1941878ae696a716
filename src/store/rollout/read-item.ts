// From a rollout's form of a completed item to the wire's.
import { fileURLToPath } from "node:url";
import { quote } from "shell-quote";
import * as z from "zod";
import type { FileUpdateChange, ThreadItem } from "../../protocol/items.ts";
import { renameKeys, toCamel } from "./casing.ts";

const text = z.string();
const orNull = <Value>(schema: z.ZodType<Value>): z.ZodType<Value | null> => schema.nullable().default(null);
const texts = z.array(text).default([]);
const variant = text.transform(toCamel);
const path = text.transform((value) => (value.startsWith("file://") ? fileURLToPath(value) : value));
const Tagged = z.looseObject({ type: text });
const Identified = z.object({ id: text });
const durationMs = orNull(
  z
    .object({ secs: z.number(), nanos: z.number() })
    .transform(({ secs, nanos }) => secs * 1000 + Math.floor(nanos / 1e6)),
);

const UserPart = Tagged.transform(({ type, image_url, audio_url, file_id, text_elements, ...rest }) => {
  const url = image_url ?? audio_url;
  return {
    type: toCamel(type),
    ...rest,
    ...(url ? { url } : file_id ? { fileId: file_id } : {}),
    ...(type === "text" && { text: text.parse(rest.text), text_elements: renameKeys(text_elements ?? [], toCamel) }),
  };
});

const Change = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["add", "delete"]), content: text.default("") }),
  z.object({ type: z.literal("update"), unified_diff: text, move_path: orNull(text) }),
]);

/** What Codex appends to the diff of a moved file when it shows it. */
export const moveNote = (movePath: string | null): string => (movePath ? `\n\nMoved to: ${movePath}` : "");

const changeOf = ([file, change]: [string, z.output<typeof Change>]): FileUpdateChange =>
  change.type === "update"
    ? {
        path: file,
        kind: { type: "update", move_path: change.move_path },
        diff: change.unified_diff + moveNote(change.move_path),
      }
    : { path: file, kind: { type: change.type }, diff: change.content };

const AgentState = z.union([
  variant.transform((status) => ({ status, message: null })),
  z.object({ completed: text.nullable() }).transform(({ completed }) => ({ status: "completed", message: completed })),
  z.object({ errored: text }).transform(({ errored }) => ({ status: "errored", message: errored })),
]);

/** The fields of each type of item, apart from its type and id. Keys are renamed afterwards, at the top only. */
const FIELDS: Record<string, z.ZodType<object>> = {
  UserMessage: z.object({ client_id: orNull(text), content: z.array(UserPart) }),
  AgentMessage: z
    .object({ content: z.array(z.object({ text })), phase: orNull(text) })
    .transform(({ content, phase }) => ({ text: content.map((part) => part.text).join(""), phase })),
  Reasoning: z
    .object({ summary_text: texts, raw_content: texts })
    .transform((item) => ({ summary: item.summary_text, content: item.raw_content })),
  CommandExecution: z
    .object({
      command: z.array(text).transform((words) => quote(words)),
      cwd: path,
      process_id: orNull(text),
      source: variant.default("agent"),
      status: variant,
      parsed_cmd: z.array(z.object({ cmd: text })).default([]),
      aggregated_output: orNull(text),
      exit_code: orNull(z.int()),
      duration: durationMs,
    })
    .transform(({ parsed_cmd, ...item }) => ({
      ...item,
      commandActions: parsed_cmd.map(({ cmd }) => ({ type: "unknown", command: cmd })),
    })),
  FileChange: z.object({
    changes: z
      .record(text, Change)
      .default({})
      .transform((changes) =>
        Object.entries(changes)
          .sort(([a], [b]) => (a < b ? -1 : 1))
          .map(changeOf),
      ),
    status: variant.nullish().transform((status) => status ?? "inProgress"),
  }),
  McpToolCall: z.object({
    server: text,
    tool: text,
    status: variant,
    arguments: z.unknown().default(null),
    result: orNull(
      z.object({
        content: z.array(z.unknown()),
        structuredContent: z.unknown().default(null),
        _meta: z.unknown().default(null),
      }),
    ),
    error: orNull(z.object({ message: text })),
    duration: durationMs,
  }),
  DynamicToolCall: z.object({
    namespace: orNull(text),
    tool: text,
    arguments: z.unknown().default(null),
    status: variant,
    content_items: orNull(z.array(Tagged)),
    success: orNull(z.boolean()),
    duration: durationMs,
  }),
  CollabAgentToolCall: z.object({
    tool: variant,
    status: variant,
    sender_thread_id: text,
    receiver_thread_ids: texts,
    prompt: orNull(text),
    agents_states: z.record(text, AgentState).default({}),
  }),
  SubAgentActivity: z.object({ kind: variant, agent_thread_id: text, agent_path: text }),
  ImageView: z.object({ path }),
  ContextCompaction: z.object({}),
  // Heddle makes neither of these, but shows those of an imported thread.
  WebSearch: z.object({
    query: text,
    action: orNull(Tagged.transform((action) => ({ ...action, type: toCamel(action.type) }))),
  }),
  Plan: z.object({ text }),
};

/** Null for a type of item that Heddle cannot show. The model's side of it is kept all the same. */
export function readItem(raw: unknown): ThreadItem | null {
  const { type } = Tagged.parse(raw);
  const schema = Object.hasOwn(FIELDS, type) ? FIELDS[type] : undefined;
  if (!schema) return null;
  const { id } = Identified.parse(raw);
  const fields = Object.entries(schema.parse(raw)).map(([key, value]) => [
    key === "duration" ? "durationMs" : toCamel(key),
    value,
  ]);
  return { type: type.charAt(0).toLowerCase() + type.slice(1), id, ...Object.fromEntries(fields) };
}
