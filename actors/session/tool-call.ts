// One call of a tool, from the model's request to the output that goes back.

import type { CallActivity } from "../../machines/session-setup.ts";
import { messageOf } from "../../src/protocol/errors.ts";
import type { ThreadItem } from "../../src/protocol/items.ts";
import { type CallItem, outputFor, type ToolOutput, textOf } from "../../src/protocol/model-items.ts";
import type { CallContext } from "../../src/tools/types.ts";
import { approve } from "./approvals.ts";
import type { RemoteSpan } from "./remote-span.ts";
import type { RunningTurn } from "./running-turn.ts";
import { hasHooks, runHooksOf } from "./turn-hooks.ts";

export class ToolCall {
  readonly turn: RunningTurn;
  readonly item: CallItem;
  readonly context: CallContext;
  readonly span: RemoteSpan | undefined;
  detail: string;
  readonly #report: (activity: CallActivity) => void;
  /** Its items that have started; null once one has completed. */
  readonly #items = new Map<string, ThreadItem | null>();
  #cancelled = false;

  constructor(turn: RunningTurn, item: CallItem, report: (activity: CallActivity) => void) {
    this.turn = turn;
    this.item = item;
    this.detail = `tool ${item.name}`;
    this.#report = report;
    this.span = turn.span?.child("tool", { "gen_ai.tool.name": item.name, "gen_ai.tool.call.id": item.call_id });
    this.context = {
      ...turn.lend(),
      startItem: (started) => {
        if (turn.signal.aborted) return void this.#items.set(started.id, null);
        this.#items.set(started.id, started);
        turn.session.transcript.start(turn.id, started);
      },
      completeItem: (completed) => this.#complete(completed),
      approve: (request) => approve(turn.session, this, request),
      describe: (detail) => {
        this.detail = detail;
      },
    };
  }

  async run(): Promise<void> {
    const { turn, item } = this;
    turn.calls.add(this);
    // The call is on record before it has any effect, so that a crash cannot hide that it may have run.
    await turn.session.journal.confirmed();
    const output = await this.#runBetweenHooks().catch((error: unknown) => {
      // The message may quote a command or a file, which a trace must not carry.
      this.span?.end("The call failed.");
      return messageOf(error);
    });
    this.span?.end(null);
    turn.calls.delete(this);
    if (turn.signal.aborted) return;
    turn.session.conversation.addItems(turn.id, [outputFor(item, output)]);
    if (this.#cancelled) turn.session.send({ type: "turn.interrupt" });
  }

  /** The user refused the call and wants the turn stopped, once the tool has recorded the refusal. */
  interruptTurnAfterwards(): void {
    this.#cancelled = true;
  }

  /** Shows the chart, and whoever asks why the thread is stuck, what the call is waiting for. */
  async waitFor<Result>(activity: CallActivity, detail: string, wait: () => Promise<Result>): Promise<Result> {
    this.turn.signal.throwIfAborted();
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

  cutShort(): void {
    for (const item of this.#items.values())
      if (item) this.#complete("status" in item ? { ...item, status: "failed" } : item);
  }

  #complete(item: ThreadItem): void {
    if (this.#items.get(item.id) === null) return;
    this.#items.set(item.id, null);
    this.turn.session.transcript.complete(this.turn.id, item);
  }

  async #runBetweenHooks(): Promise<ToolOutput> {
    const { turn, item } = this;
    turn.signal.throwIfAborted();
    if (!hasHooks(turn, "PreToolUse") && !hasHooks(turn, "PostToolUse")) return turn.session.toolbox.run(this);
    const fields = (await import("../../src/extensions/hooks/tool-hook-fields.ts")).toolHookFields(item);
    const before = await runHooksOf(turn, "PreToolUse", fields);
    if (before.blocked !== null) return `A PreToolUse hook blocked this call: ${before.blocked}`;
    await turn.session.journal.confirmed();
    const output = await turn.session.toolbox.run(this);
    const after = await runHooksOf(turn, "PostToolUse", {
      ...fields,
      tool_response: typeof output === "string" ? output : textOf(output),
    });
    const notes = [...before.context, ...after.context, ...(after.blocked === null ? [] : [after.blocked])];
    if (notes.length === 0) return output;
    const text = `\n\nFrom a hook:\n${notes.join("\n")}`;
    return typeof output === "string" ? output + text : [...output, { type: "input_text", text }];
  }
}
