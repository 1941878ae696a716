// Where a turn runs the user's hooks.
import { HeddleError } from "../../src/protocol/errors.ts";
import { wordsOf } from "../../src/protocol/items.ts";
import { annotated } from "../../src/protocol/log.ts";
import { textMessage } from "../../src/protocol/model-items.ts";
import type { HookConfig, ThreadConfig } from "../../src/protocol/runtime.ts";
import { cancellable } from "../../src/support/cancellable.ts";
import { lend, type TurnParts } from "./parts.ts";

export interface HookVerdict {
  blocked: string | null;
  context: string[];
}

const PASSED: HookVerdict = { blocked: null, context: [] };

export const configHasHooks = ({ runtime }: ThreadConfig, event: HookConfig["event"]): boolean =>
  runtime.hooks.some((hook) => hook.event === event && hook.enabled && hook.trustStatus === "trusted");

export const hasHooks = ({ session }: TurnParts, event: HookConfig["event"]): boolean =>
  configHasHooks(session.config, event);

export async function runHooksOf(
  turn: TurnParts,
  event: HookConfig["event"],
  fields: Record<string, unknown>,
  signal: AbortSignal,
): Promise<HookVerdict> {
  if (!hasHooks(turn, event)) return PASSED;
  const { toolbox, config } = turn.session;
  turn.detail = `a ${event} hook`;
  const { runHooks } = await import("../../src/extensions/hooks/run-hooks.ts");
  const environment = await cancellable(toolbox.environment(config), signal);
  return cancellable(runHooks(environment, event, fields, lend(turn, signal)), signal);
}

export const addNotes = (turn: TurnParts, notes: readonly string[]): void =>
  turn.session.conversation.addItems(
    turn.id,
    notes.map((note) => textMessage("developer", note)),
  );

/** Moves the inbox into the history, past the hooks. False when they blocked all of it, leaving nothing to answer. */
export async function admitInput(turn: TurnParts, signal: AbortSignal): Promise<boolean> {
  const { session } = turn;
  const { conversation } = session;
  const source = session.takeOrigin();
  if (source && hasHooks(turn, "SessionStart")) {
    const { blocked, context } = await runHooksOf(turn, "SessionStart", { source }, signal);
    if (blocked !== null) throw new HeddleError("turn_failed", `A SessionStart hook stopped this turn: ${blocked}`);
    addNotes(turn, context);
  }
  const checks = hasHooks(turn, "UserPromptSubmit");
  const check = (prompt: string): Promise<HookVerdict> => runHooksOf(turn, "UserPromptSubmit", { prompt }, signal);
  const { withheld } = conversation.loaded;
  for (let next = withheld[0]; next; next = withheld[0]) {
    const { blocked, context } = checks ? await check(next.prompt) : PASSED;
    conversation.add(turn.id, annotated({ type: "checked" }));
    if (blocked !== null) continue;
    conversation.addItems(turn.id, next.items);
    addNotes(turn, context);
  }
  let [admitted, refused] = [0, 0];
  for (let next = conversation.inbox[0]; next; next = conversation.inbox[0]) {
    const { blocked, context } = checks && next.kind === "input" ? await check(wordsOf(next.item)) : PASSED;
    if (blocked !== null) {
      conversation.take(1);
      refused++;
      continue;
    }
    conversation.deliver(turn.id);
    addNotes(turn, context);
    admitted++;
  }
  return admitted > 0 || refused === 0;
}
