// Runs the user's hooks for one event. They run outside the sandbox, which is why only trusted ones do.
import type { Environment, ProcessRequest } from "../../environment/environment.ts";
import { runToEnd } from "../../environment/run-to-end.ts";
import { toSeconds } from "../../protocol/items.ts";
import { escapeLineSeparators } from "../../protocol/json-lines.ts";
import type { HookConfig } from "../../protocol/runtime.ts";
import { rolloutPath } from "../../protocol/thread.ts";
import { runBounded } from "../../support/killable.ts";
import { logError } from "../../support/log.ts";
import { matchesAny } from "../../support/matches-any.ts";
import { patchInCommand } from "../../tools/patch/heredoc.ts";
import type { TurnContext } from "../../tools/types.ts";
import { type Verdict, verdictOf } from "./verdict.ts";

type Fields = Record<string, unknown>;

export interface HookOutcome {
  /** Why the prompt or the call must not go ahead; for Stop, why the turn must go on. */
  blocked: string | null;
  /** Text for the model. */
  context: string[];
}

const MAX_OUTPUT_BYTES = 64 * 1024;
const MATCH_TIMEOUT_MS = 2000;
/** Hooks written for other agents know a patch by these names. */
const PATCH_NAMES = ["apply_patch", "Edit", "Write"];

/** A hook that guards patches must also see one that is sent as a command. */
function isPatchByShell({ tool_name, tool_input }: Fields): boolean {
  const command = tool_name === "Bash" && Reflect.get(Object(tool_input), "command");
  return typeof command === "string" && patchInCommand(command) !== null;
}

async function matches({ event, matcher }: HookConfig, fields: Fields, signal: AbortSignal): Promise<boolean> {
  if (!matcher || matcher === "*" || event === "UserPromptSubmit" || event === "Stop") return true;
  const subject = String(event === "SessionStart" ? fields.source : fields.tool_name);
  const texts = subject === "apply_patch" ? PATCH_NAMES : [subject, ...(isPatchByShell(fields) ? PATCH_NAMES : [])];
  // Plain names must match whole; anything else is a regular expression.
  if (/^[\w|]+$/.test(matcher)) return matcher.split("|").some((name) => texts.includes(name));
  const limits = { what: `The matcher ${matcher}`, timeoutMs: MATCH_TIMEOUT_MS, signal };
  return runBounded("matchesAny", matchesAny, { pattern: matcher, texts }, limits).catch((error: unknown) => {
    signal.throwIfAborted();
    // A hook may be a guard, so it runs unless it is known not to match.
    logError("Running a hook whose matcher gave no answer", error);
    return true;
  });
}

function inputOf(event: HookConfig["event"], fields: Fields, { home, thread, config, turnId }: TurnContext): string {
  const input = {
    hook_event_name: event,
    session_id: thread.id,
    turn_id: turnId,
    transcript_path: thread.ephemeral ? null : rolloutPath(home, thread),
    cwd: config.settings.cwd,
    model: config.settings.model,
    permission_mode: config.settings.approvalPolicy === "never" ? "bypassPermissions" : "default",
    ...fields,
  };
  return escapeLineSeparators(JSON.stringify(input));
}

async function runHook(
  environment: Environment,
  hook: HookConfig,
  fields: Fields,
  context: TurnContext,
): Promise<Verdict> {
  const { event, sourcePath, source, displayOrder, statusMessage, timeoutMs } = hook;
  const startedAtMs = Date.now();
  const label = event.replace(/\B[A-Z]/g, "-$&").toLowerCase();
  const run = {
    id: [label, displayOrder, sourcePath, ...(fields.tool_use_id ? [fields.tool_use_id] : [])].join(":"),
    eventName: event.charAt(0).toLowerCase() + event.slice(1),
    handlerType: "command",
    executionMode: "sync",
    scope: event === "SessionStart" ? "thread" : "turn",
    sourcePath,
    source,
    displayOrder,
    statusMessage,
    startedAt: toSeconds(startedAtMs),
  };
  context.notify("hook/started", {
    run: { ...run, status: "running", completedAt: null, durationMs: null, entries: [] },
  });

  const request: ProcessRequest = {
    program: { script: hook.command, shell: environment.shell, login: false },
    cwd: context.config.settings.cwd,
  };
  const input = inputOf(event, fields, context);
  const limits = { input, timeoutMs, maxOutputBytes: MAX_OUTPUT_BYTES, signal: context.signal };
  const verdict = verdictOf(hook, await runToEnd((listeners) => environment.start(request, listeners), limits));

  const endedAtMs = Date.now();
  const times = { completedAt: toSeconds(endedAtMs), durationMs: endedAtMs - startedAtMs };
  context.notify("hook/completed", { run: { ...run, ...verdict, ...times } });
  return verdict;
}

/** Runs the matching hooks side by side. One that fails is reported to the client and blocks nothing. */
export async function runHooks(
  environment: Environment,
  event: HookConfig["event"],
  fields: Fields,
  context: TurnContext,
): Promise<HookOutcome> {
  const trusted = context.config.runtime.hooks.filter(
    (hook) => hook.event === event && hook.enabled && hook.trustStatus === "trusted",
  );
  const matched = await Promise.all(trusted.map((hook) => matches(hook, fields, context.signal)));
  const hooks = trusted.filter((_, index) => matched[index]);
  const verdicts = await Promise.all(hooks.map((hook) => runHook(environment.unconfined(), hook, fields, context)));
  const texts = (kind: Verdict["entries"][number]["kind"]): string[] =>
    verdicts.flatMap(({ entries }) => entries.filter((entry) => entry.kind === kind).map(({ text }) => text));

  // `continue: false` halts what the event announces. At Stop that is the turn, whatever another hook wants.
  const stops = texts("stop");
  const reasons = event === "Stop" && stops.length > 0 ? [] : [...stops, ...texts("feedback")];
  return { blocked: reasons.length > 0 ? reasons.join("\n") : null, context: texts("context") };
}
