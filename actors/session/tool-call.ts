// One call of a tool, from the model's request to the output that goes back.
import { setMaxListeners } from "node:events";
import type { CallActivity, CallResult } from "../../machines/session-effects.ts";
import { clipOutput } from "../../src/model/conversation/clip.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { ThreadItem } from "../../src/protocol/items.ts";
import { type CallItem, type ToolOutput, textOf } from "../../src/protocol/model-items.ts";
import { cancellable } from "../../src/support/cancellable.ts";
import { logError } from "../../src/support/log.ts";
import type { CallContext } from "../../src/tools/types.ts";
import { approve } from "./approvals.ts";
import type { CallPort } from "./call-ports.ts";
import { withFittedImages } from "./images.ts";
import { lend, type TurnParts } from "./parts.ts";
import type { RemoteSpan } from "./remote-span.ts";
import { hasHooks, runHooksOf } from "./turn-hooks.ts";

const BUG_NOTICE = "The tool failed because of a bug in the server, which has been logged. It may have run in part.";

export class ToolCall implements CallPort {
  readonly item: CallItem;
  readonly context: CallContext;
  readonly span: RemoteSpan | undefined;
  detail: string;
  readonly #turn: TurnParts;
  readonly #report: (activity: CallActivity) => void;
  /** Its items that have started; null once one has completed. */
  readonly #items = new Map<string, ThreadItem | null>();
  #interruptsTurn = false;

  constructor(turn: TurnParts, item: CallItem, report: (activity: CallActivity) => void, signal: AbortSignal) {
    this.#turn = turn;
    this.item = item;
    this.detail = `tool ${item.name}`;
    this.#report = report;
    this.span = turn.span?.child("tool", { "gen_ai.tool.name": item.name, "gen_ai.tool.call.id": item.call_id });
    setMaxListeners(0, signal);
    this.context = {
      ...lend(turn, signal),
      startItem: (started) => {
        // A tool may still be on its way here when its turn is over.
        this.#items.set(started.id, signal.aborted ? null : started);
        if (!signal.aborted) turn.session.transcript.start(turn.id, started);
      },
      completeItem: (completed) => this.#complete(completed),
      approve: (request) => approve(turn.session, this, request),
      isApproved: (keys) => keys.every((key) => turn.session.asks.accepted.has(key)),
      describe: (detail) => {
        this.detail = detail;
      },
    };
    signal.addEventListener("abort", () => this.#failItems());
  }

  async run(maxChars: number): Promise<CallResult> {
    // The call is on record before it has any effect, so that a crash cannot hide that it may have run.
    await cancellable(this.#turn.session.journal.confirmed(), this.context.signal);
    const output = await this.#runBetweenHooks(maxChars).catch((error: unknown) => this.#explain(error));
    this.span?.end(null);
    return { call: this.item, output, interruptsTurn: this.#interruptsTurn };
  }

  interruptTurnAfterwards(): void {
    this.#interruptsTurn = true;
  }

  async waitFor<Result>(activity: CallActivity, detail: string, wait: () => Promise<Result>): Promise<Result> {
    this.context.signal.throwIfAborted();
    const before = this.detail;
    this.detail = detail;
    this.#report(activity);
    try {
      return await wait();
    } finally {
      this.detail = before;
      this.#report("running");
    }
  }

  /** The model is told of a failure that it can do something about. Any other is for the log. */
  #explain(error: unknown): string {
    // The message may quote a command or a file, which a trace must not carry.
    this.span?.end("The call failed.");
    if (error instanceof HeddleError && error.code !== "internal") return error.message;
    if (!this.context.signal.aborted) logError(`The tool ${this.item.name} failed`, error);
    this.#failItems();
    return BUG_NOTICE;
  }

  #failItems(): void {
    for (const item of this.#items.values())
      if (item) this.#complete("status" in item ? { ...item, status: "failed" } : item);
  }

  #complete(item: ThreadItem): void {
    if (this.#items.get(item.id) === null) return;
    this.#items.set(item.id, null);
    this.#turn.session.transcript.complete(this.#turn.id, item);
  }

  /** Whichever tool gave it, an output is made fit for the history here. */
  async #runTool(maxChars: number): Promise<ToolOutput> {
    const output = clipOutput(await this.#turn.session.toolbox.run(this), maxChars);
    return typeof output === "string" ? output : withFittedImages(output);
  }

  async #runBetweenHooks(maxChars: number): Promise<ToolOutput> {
    const turn = this.#turn;
    const { signal } = this.context;
    if (!hasHooks(turn, "PreToolUse") && !hasHooks(turn, "PostToolUse")) return this.#runTool(maxChars);
    const fields = (await import("../../src/extensions/hooks/tool-hook-fields.ts")).toolHookFields(this.item);
    const before = await runHooksOf(turn, "PreToolUse", fields, signal);
    if (before.blocked !== null) return `A PreToolUse hook blocked this call: ${before.blocked}`;
    await cancellable(turn.session.journal.confirmed(), signal);
    const output = await this.#runTool(maxChars);
    const tool_response = typeof output === "string" ? output : textOf(output);
    const after = await runHooksOf(turn, "PostToolUse", { ...fields, tool_response }, signal);
    const notes = [...before.context, ...after.context, ...(after.blocked === null ? [] : [after.blocked])];
    if (notes.length === 0) return output;
    const text = `\n\nFrom a hook:\n${notes.join("\n")}`;
    return typeof output === "string" ? output + text : [...output, { type: "input_text", text }];
  }
}
