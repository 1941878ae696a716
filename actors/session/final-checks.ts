// What stands between the model's last word and the end of its turn.
import { HeddleError } from "../../src/protocol/errors.ts";
import type { JsonSchema } from "../../src/protocol/model-items.ts";
import type { Worktree } from "../../src/protocol/thread.ts";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";
import type { RunningTurn } from "./running-turn.ts";
import { addNotes, hasHooks, runHooksOf } from "./turn-hooks.ts";

const MAX_REPAIRS = 1;
const MAX_STOP_BLOCKS = 100;

export class FinalChecks {
  /** What a subagent's parent is told after the answer itself. */
  postscript = "";
  readonly #turn: RunningTurn;
  #repairs = 0;
  #stopBlocks = 0;

  constructor(turn: RunningTurn) {
    this.#turn = turn;
  }

  apply(): boolean {
    const turn = this.#turn;
    return turn.outputSchema !== null || hasHooks(turn, "Stop") || Boolean(turn.session.spec.thread.agent?.worktree);
  }

  /** False when the model has been given something more to do. */
  async pass(): Promise<boolean> {
    const { outputSchema, session } = this.#turn;
    const worktree = session.spec.thread.agent?.worktree;
    if (worktree) await this.#commit(worktree);
    return (outputSchema === null || (await this.#fits(outputSchema))) && this.#mayStop();
  }

  async #fits(schema: JsonSchema): Promise<boolean> {
    const turn = this.#turn;
    const mismatch = await (await compileOutputSchema(schema)).mismatchOf(turn.answer?.text ?? "", turn.signal);
    turn.signal.throwIfAborted();
    if (mismatch === null) return true;
    if (this.#repairs++ >= MAX_REPAIRS)
      throw new HeddleError("turn_failed", `The answer does not match the output schema: ${mismatch}`);
    addNotes(turn, [
      `Your answer does not match the output schema: ${mismatch}\nAnswer again, with nothing but JSON that matches it.`,
    ]);
    return false;
  }

  async #mayStop(): Promise<boolean> {
    const turn = this.#turn;
    const fields = { last_assistant_message: turn.answer?.text ?? null, stop_hook_active: this.#stopBlocks > 0 };
    const { blocked } = await runHooksOf(turn, "Stop", fields);
    if (blocked === null) return true;
    if (++this.#stopBlocks > MAX_STOP_BLOCKS) {
      throw new HeddleError("turn_failed", `A Stop hook kept this turn going ${MAX_STOP_BLOCKS} times: ${blocked}`);
    }
    addNotes(turn, [blocked]);
    return false;
  }

  async #commit(worktree: Worktree): Promise<void> {
    const { session } = this.#turn;
    this.#turn.detail = `a commit to ${worktree.branch}`;
    const { commitWorktree } = await import("../../src/environment/local/workspaces/worktree.ts");
    const { changed } = await commitWorktree(await session.host.launcher(), worktree, `Work of ${session.agentPath}`);
    this.#turn.signal.throwIfAborted();
    this.postscript = changed ? `\n\nIts changes are on the git branch ${worktree.branch}` : "\n\nIt changed no files.";
  }
}
