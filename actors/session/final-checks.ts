// What stands between the model's last word and the end of its turn.

import { hasWorkspace } from "../../src/environment/local/workspaces/manifest.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { JsonSchema } from "../../src/protocol/model-items.ts";
import { cancellable } from "../../src/support/cancellable.ts";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";
import type { Sampler } from "./model/sampler.ts";
import type { TurnParts } from "./parts.ts";
import { addNotes, hasHooks, runHooksOf } from "./turn-hooks.ts";

const MAX_STOP_BLOCKS = 100;

export class FinalChecks {
  /** What a subagent's parent is told after the answer itself. */
  postscript = "";
  readonly #turn: TurnParts;
  readonly #sampler: Pick<Sampler, "answer" | "repairing">;
  #stopBlocks = 0;

  constructor(turn: TurnParts, sampler: Pick<Sampler, "answer" | "repairing">) {
    this.#sampler = sampler;
    this.#turn = turn;
  }

  apply(): boolean {
    const turn = this.#turn;
    return turn.outputSchema !== null || hasHooks(turn, "Stop") || this.#hasWorkspace();
  }

  /** False when the model has been given something more to do. */
  async pass(signal: AbortSignal): Promise<boolean> {
    const { outputSchema } = this.#turn;
    if (this.#hasWorkspace()) await this.#commit(signal);
    return (outputSchema === null || (await this.#fits(outputSchema, signal))) && this.#mayStop(signal);
  }

  async #fits(schema: JsonSchema, signal: AbortSignal): Promise<boolean> {
    const turn = this.#turn;
    const compiled = await compileOutputSchema(schema);
    const mismatch = await cancellable(compiled.mismatchOf(this.#sampler.answer?.text ?? "", signal), signal);
    if (mismatch === null) return true;
    if (this.#sampler.repairing)
      throw new HeddleError("turn_failed", `The answer does not match the output schema: ${mismatch}`);
    this.#sampler.repairing = true;
    addNotes(turn, [
      `Your answer does not match the output schema: ${mismatch}\nAnswer again, with nothing but JSON that matches it.`,
    ]);
    return false;
  }

  async #mayStop(signal: AbortSignal): Promise<boolean> {
    const turn = this.#turn;
    const fields = {
      last_assistant_message: this.#sampler.answer?.text ?? null,
      stop_hook_active: this.#stopBlocks > 0,
    };
    const { blocked } = await runHooksOf(turn, "Stop", fields, signal);
    if (blocked === null) return true;
    if (++this.#stopBlocks > MAX_STOP_BLOCKS) {
      throw new HeddleError("turn_failed", `A Stop hook kept this turn going ${MAX_STOP_BLOCKS} times: ${blocked}`);
    }
    addNotes(turn, [blocked]);
    return false;
  }

  #hasWorkspace(): boolean {
    const { host, spec } = this.#turn.session;
    return spec.thread.agent ? spec.thread.agent.worktree !== null : hasWorkspace(host.home, spec.thread.id);
  }

  async #commit(signal: AbortSignal): Promise<void> {
    const { host, spec } = this.#turn.session;
    this.#turn.detail = "a commit in its workspace";
    const { saveWork } = await import("../../src/environment/local/workspaces/finish-turn.ts");
    const saved = saveWork(
      { home: host.home, launcher: await host.launcher() },
      spec.thread,
      this.#sampler.answer?.text ?? "",
    );
    const branch = await cancellable(saved, signal);
    this.postscript = branch ? `\n\nIts changes are on the git branch ${branch}` : "\n\nIt changed no files.";
  }
}
