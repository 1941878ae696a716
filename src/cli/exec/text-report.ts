// `heddle exec` for people: progress streams to stderr, and stdout gets the last message alone.
import { stripVTControlCharacters, styleText } from "node:util";
import type { ThreadItem, Turn } from "../../protocol/items.ts";
import type { Usage } from "../../protocol/usage.ts";
import { inert } from "../terminal-text.ts";
import type { ExecFlags } from "./flags.ts";
import { describeError, failureOf, type Notification, type OpenedThread, type Report } from "./report.ts";

type Style = "reset" | "dim" | "cyan" | "yellow" | "red";

const CHECKBOXES = { pending: "[ ]", inProgress: "[>]", completed: "[x]" };

function headingOf(item: ThreadItem): string | null {
  switch (item.type) {
    case "commandExecution":
      return `$ ${item.commandActions[0]?.command ?? item.command}`;
    case "fileChange":
      return item.changes.map(({ kind, path }) => `${kind.type} ${path}`).join("\n");
    case "mcpToolCall":
      return `call ${item.server}.${item.tool}`;
    case "collabAgentToolCall":
      return item.tool === "wait" ? "wait for subagents" : "close a subagent";
    case "subAgentActivity":
      return `subagent ${item.agentPath} ${item.kind}`;
    case "imageView":
      return `view ${item.path}`;
    case "contextCompaction":
      return "summarise the history";
    default:
      return null;
  }
}

function troubleOf(item: ThreadItem): string | null {
  if (!("status" in item) || item.status === "completed") return null;
  if (item.status === "declined") return "declined: exec cannot ask for approval. To allow more, use --sandbox.";
  if (item.type === "commandExecution" && item.exitCode) return `exit code ${item.exitCode}`;
  return (item.type === "mcpToolCall" && item.error?.message) || "failed";
}

export class TextReport implements Report {
  readonly unwanted = [];
  readonly #colours: boolean;
  /** The items under way of which some text has been shown. */
  readonly #streamed = new Set<string>();
  /** The item whose line is still open. */
  #midLineOf: string | null = null;

  constructor(color: ExecFlags["color"] = "auto") {
    this.#colours = color === "always" || (color === "auto" && process.stderr.isTTY && process.stderr.hasColors());
  }

  begin({ thread, model, sandbox }: OpenedThread): void {
    this.#line("dim", `thread ${thread.id} · ${model} · ${sandbox.type} · ${thread.cwd}`);
  }

  warn(message: string): void {
    this.#line("yellow", `warning: ${message}`);
  }

  hear({ method, params }: Notification): void {
    switch (method) {
      case "item/agentMessage/delta":
        this.#stream("reset", params.itemId, params.delta);
        break;
      case "item/reasoning/summaryTextDelta":
        this.#stream("dim", params.itemId, params.delta);
        break;
      case "item/commandExecution/outputDelta":
        this.#stream("dim", params.itemId, stripVTControlCharacters(params.delta));
        break;
      case "item/started":
        this.#line("cyan", headingOf(params.item));
        break;
      case "item/completed":
        this.#complete(params.item);
        break;
      case "turn/plan/updated":
        this.#line("cyan", params.plan.map(({ status, step }) => `${CHECKBOXES[status]} ${step}`).join("\n"));
        break;
      case "error":
        if (params.willRetry) this.#line("yellow", describeError(params.error));
    }
  }

  end(turn: Turn, lastMessage: string | undefined, usage: Usage): void {
    if (turn.status !== "completed") this.#line("red", `error: ${failureOf(turn)}`);
    else if (usage.inputTokens > 0)
      this.#line(
        "dim",
        `${usage.inputTokens + usage.outputTokens} tokens${usage.costUsd ? `, $${usage.costUsd.toFixed(4)}` : ""}`,
      );
    // When stdout and stderr are one terminal, the message has just been shown there.
    const isShown = process.stdout.isTTY && process.stderr.isTTY;
    if (lastMessage !== undefined && !isShown) process.stdout.write(`${inert(lastMessage)}\n`);
  }

  #complete(item: ThreadItem): void {
    if (!this.#streamed.delete(item.id)) {
      if (item.type === "agentMessage") this.#line("reset", item.text);
      if (item.type === "commandExecution") this.#line("dim", stripVTControlCharacters(item.aggregatedOutput ?? ""));
    }
    this.#endLine();
    this.#line("red", troubleOf(item));
  }

  #stream(style: Style, itemId: string, text: string): void {
    if (this.#midLineOf !== itemId) this.#endLine();
    this.#streamed.add(itemId);
    this.#write(style, text);
    this.#midLineOf = text.endsWith("\n") ? null : itemId;
  }

  #line(style: Style, text: string | null): void {
    if (!text) return;
    this.#endLine();
    this.#write(style, `${text.trimEnd()}\n`);
  }

  #endLine(): void {
    if (this.#midLineOf !== null) process.stderr.write("\n");
    this.#midLineOf = null;
  }

  #write(style: Style, text: string): void {
    process.stderr.write(this.#colours ? styleText(style, inert(text), { validateStream: false }) : inert(text));
  }
}
