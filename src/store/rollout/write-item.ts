// From the wire's form of a completed item to a rollout's.
import { pathToFileURL } from "node:url";
import { parse } from "shell-quote";
import type { FileUpdateChange, Item, ThreadItem, UserInput } from "../../protocol/items.ts";
import { renameKeys, toSnake } from "./casing.ts";
import { moveNote } from "./read-item.ts";

const PHASES = ["commentary", "partial_answer", "final_answer"];

const durationOf = (ms: number | null): object | null =>
  ms === null ? null : { secs: Math.floor(ms / 1000), nanos: Math.floor(ms % 1000) * 1e6 };

function partOf(part: UserInput): object {
  if (part.type === "text") return { ...part, text_elements: renameKeys(part.text_elements, toSnake) };
  if (!("url" in part)) return { ...(renameKeys(part, toSnake) as object), type: toSnake(part.type) };
  const { url, ...rest } = part;
  return { ...rest, [`${part.type}_url`]: url };
}

/** Codex keeps a command as its words. One that is more than plain words is kept as a shell's script. */
function wordsOf(command: string): string[] {
  try {
    const words = parse(command, (name) => `$${name}`);
    if (words.every((word) => typeof word === "string")) return words;
  } catch {
    // It is not a command line that can be split.
  }
  return ["sh", "-c", command];
}

function changeOf({ kind, diff }: FileUpdateChange): object {
  if (kind.type !== "update") return { type: kind.type, content: diff };
  const note = moveNote(kind.move_path);
  return { ...kind, unified_diff: diff.endsWith(note) ? diff.slice(0, diff.length - note.length) : diff };
}

const stateOf = ({ status, message }: Item<"collabAgentToolCall">["agentsStates"][string]): unknown =>
  status === "completed" ? { completed: message } : status === "errored" ? { errored: message ?? "" } : toSnake(status);

function fieldsOf(item: ThreadItem): object {
  switch (item.type) {
    case "userMessage":
      return { client_id: item.clientId, content: item.content.map(partOf) };
    case "agentMessage":
      return { content: [{ type: "Text", text: item.text }], phase: PHASES.find((phase) => phase === item.phase) };
    case "reasoning":
      return { summary_text: item.summary, raw_content: item.content };
    case "commandExecution":
      return {
        process_id: item.processId,
        command: wordsOf(item.command),
        cwd: pathToFileURL(item.cwd).href,
        parsed_cmd: item.commandActions.map(({ command }) => ({ type: "unknown", cmd: command })),
        source: toSnake(item.source),
        status: toSnake(item.status),
        aggregated_output: item.aggregatedOutput,
        exit_code: item.exitCode,
        duration: durationOf(item.durationMs),
      };
    case "fileChange":
      return {
        changes: Object.fromEntries(item.changes.map((change) => [change.path, changeOf(change)])),
        status: item.status === "inProgress" ? null : item.status,
      };
    case "mcpToolCall": {
      const { server, tool, status, result, error } = item;
      return {
        server,
        tool,
        arguments: item.arguments ?? null,
        status,
        result,
        error,
        duration: durationOf(item.durationMs),
      };
    }
    case "dynamicToolCall":
      return {
        namespace: item.namespace,
        tool: item.tool,
        arguments: item.arguments ?? null,
        status: toSnake(item.status),
        content_items: item.contentItems,
        success: item.success,
        duration: durationOf(item.durationMs),
      };
    case "collabAgentToolCall":
      return {
        tool: toSnake(item.tool),
        status: toSnake(item.status),
        sender_thread_id: item.senderThreadId,
        receiver_thread_ids: item.receiverThreadIds,
        receiver_agents: [],
        prompt: item.prompt,
        agents_states: Object.fromEntries(Object.entries(item.agentsStates).map(([id, state]) => [id, stateOf(state)])),
      };
    case "subAgentActivity":
      return { kind: item.kind, agent_thread_id: item.agentThreadId, agent_path: item.agentPath };
    case "imageView":
      return { path: pathToFileURL(item.path).href };
    default: {
      // A compaction, which has no fields, or an imported web search or plan.
      const { query, text, action } = item as { query?: string; text?: string; action?: { type: string } | null };
      return {
        query,
        text,
        ...(action !== undefined && { action: { ...action, type: toSnake(action?.type ?? "other") } }),
      };
    }
  }
}

export const writeItem = (item: ThreadItem): object => ({
  type: item.type.charAt(0).toUpperCase() + item.type.slice(1),
  id: item.id,
  ...fieldsOf(item),
});
