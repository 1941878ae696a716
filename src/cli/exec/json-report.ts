// `heddle exec --json`: the event stream that Codex's SDK reads.
import type { ThreadItem, Turn } from "../../protocol/items.ts";
import type { Usage } from "../../protocol/usage.ts";
import { printableJsonLine } from "../terminal-text.ts";
import { describeError, failureOf, type Notification, type OpenedThread, type Report } from "./report.ts";

const STATUSES = { inProgress: "in_progress", completed: "completed", failed: "failed", declined: "failed" };

/** Words are reported only when they are whole. */
function wordsView(item: ThreadItem): object | null {
  if (item.type === "agentMessage") return { type: "agent_message", text: item.text };
  return item.type === "reasoning" && item.summary.length > 0
    ? { type: "reasoning", text: item.summary.join("\n") }
    : null;
}

/** Null for an item that this stream has no type for. */
function callView(item: ThreadItem): object | null {
  switch (item.type) {
    case "commandExecution":
      return {
        type: "command_execution",
        command: item.command,
        aggregated_output: item.aggregatedOutput ?? "",
        exit_code: item.exitCode,
        status: STATUSES[item.status],
      };
    case "fileChange":
      return {
        type: "file_change",
        changes: item.changes.map(({ path, kind }) => ({ path, kind: kind.type })),
        status: STATUSES[item.status],
      };
    case "mcpToolCall":
      return {
        type: "mcp_tool_call",
        server: item.server,
        tool: item.tool,
        arguments: item.arguments,
        result: item.result && { content: item.result.content, structured_content: item.result.structuredContent },
        error: item.error,
        status: STATUSES[item.status],
      };
    case "collabAgentToolCall":
      return {
        type: "collab_tool_call",
        tool: item.tool === "closeAgent" ? "close_agent" : item.tool,
        sender_thread_id: item.senderThreadId,
        receiver_thread_ids: item.receiverThreadIds,
        prompt: item.prompt,
        agents_states: item.agentsStates,
        status: STATUSES[item.status],
      };
    default:
      return null;
  }
}

export class JsonReport implements Report {
  readonly unwanted = [
    "item/agentMessage/delta",
    "item/reasoning/summaryTextDelta",
    "item/commandExecution/outputDelta",
  ];
  /** This stream's ids of the items under way. */
  readonly #openIds = new Map<string, string>();
  #itemCount = 0;
  #todoList: { id: string; type: "todo_list"; items: object[] } | undefined;

  begin({ thread }: OpenedThread): void {
    this.#emit("thread.started", { thread_id: thread.id });
  }

  warn(message: string): void {
    this.#emit("item.completed", { item: { id: this.#newId(), type: "error", message } });
  }

  hear({ method, params }: Notification): void {
    if (method === "turn/started") this.#emit("turn.started", {});
    else if (method === "error") this.#emit("error", { message: describeError(params.error) });
    else if (method === "item/started") this.#startItem(params.item);
    else if (method === "item/completed") this.#completeItem(params.item);
    else if (method === "turn/plan/updated") {
      const items = params.plan.map(({ step, status }) => ({ text: step, completed: status === "completed" }));
      const event = this.#todoList ? "item.updated" : "item.started";
      this.#todoList = { id: this.#todoList?.id ?? this.#newId(), type: "todo_list", items };
      this.#emit(event, { item: this.#todoList });
    }
  }

  end(turn: Turn, _lastMessage: string | undefined, usage: Usage): void {
    if (this.#todoList) this.#emit("item.completed", { item: this.#todoList });
    if (turn.status !== "completed") {
      this.#emit("turn.failed", { error: { message: failureOf(turn) } });
      return;
    }
    this.#emit("turn.completed", {
      usage: {
        input_tokens: usage.inputTokens,
        cached_input_tokens: usage.cachedInputTokens,
        cache_write_input_tokens: usage.cacheWriteInputTokens,
        output_tokens: usage.outputTokens,
        reasoning_output_tokens: usage.reasoningOutputTokens,
        cost_usd: usage.costUsd ?? undefined,
      },
    });
  }

  #startItem(item: ThreadItem): void {
    const view = callView(item);
    if (!view) return;
    const id = this.#newId();
    this.#openIds.set(item.id, id);
    this.#emit("item.started", { item: { id, ...view } });
  }

  #completeItem(item: ThreadItem): void {
    const view = callView(item) ?? wordsView(item);
    if (view) this.#emit("item.completed", { item: { id: this.#openIds.get(item.id) ?? this.#newId(), ...view } });
    this.#openIds.delete(item.id);
  }

  #newId(): string {
    return `item_${this.#itemCount++}`;
  }

  #emit(type: string, fields: object): void {
    process.stdout.write(printableJsonLine({ type, ...fields }));
  }
}
