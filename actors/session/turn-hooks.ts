// Where a turn runs the user's hooks.
import { HeddleError } from "../../src/protocol/errors.ts";
import { wordsOf } from "../../src/protocol/items.ts";
import { textMessage } from "../../src/protocol/model-items.ts";
import type { HookConfig } from "../../src/protocol/runtime.ts";
import type { RunningTurn } from "./running-turn.ts";

export interface HookVerdict {
  blocked: string | null;
  context: string[];
}

export const hasHooks = ({ session }: RunningTurn, event: HookConfig["event"]): boolean =>
  session.config.runtime.hooks.some((hook) => hook.event === event && hook.enabled && hook.trustStatus === "trusted");

export async function runHooksOf(
  turn: RunningTurn,
  event: HookConfig["event"],
  fields: Record<string, unknown>,
): Promise<HookVerdict> {
  if (!hasHooks(turn, event)) return { blocked: null, context: [] };
  turn.detail = `a ${event} hook`;
  const { runHooks } = await import("../../src/extensions/hooks/run-hooks.ts");
  const verdict = await runHooks(
    await turn.session.toolbox.environment(turn.session.config),
    event,
    fields,
    turn.lend(),
  );
  turn.signal.throwIfAborted();
  return verdict;
}

export const addNotes = (turn: RunningTurn, notes: readonly string[]): void =>
  turn.session.conversation.addItems(
    turn.id,
    notes.map((note) => textMessage("developer", note)),
  );

/** Moves the inbox into the history, past the hooks. False when they blocked all of it, leaving nothing to answer. */
export async function admitInput(turn: RunningTurn): Promise<boolean> {
  const { session } = turn;
  const { conversation } = session;
  const source = session.takeOrigin();
  if (source && hasHooks(turn, "SessionStart")) {
    const { blocked, context } = await runHooksOf(turn, "SessionStart", { source });
    if (blocked !== null) throw new HeddleError("turn_failed", `A SessionStart hook stopped this turn: ${blocked}`);
    addNotes(turn, context);
  }
  let [admitted, blocked] = [0, 0];
  for (let next = conversation.inbox[0]; next; next = conversation.inbox[0]) {
    const checked = next.kind === "input" && hasHooks(turn, "UserPromptSubmit") ? next.item : null;
    const verdict = checked && (await runHooksOf(turn, "UserPromptSubmit", { prompt: wordsOf(checked) }));
    if (verdict && verdict.blocked !== null) {
      conversation.take();
      blocked++;
      continue;
    }
    conversation.deliver(turn.id);
    admitted++;
    if (verdict) addNotes(turn, verdict.context);
  }
  return admitted > 0 || blocked === 0;
}
