// What a hook's exit code and output mean.
import * as z from "zod";
import type { RunResult } from "../../environment/run-to-end.ts";
import { describeIssues } from "../../protocol/errors.ts";
import { JsonLimitError, sanitizeJson } from "../../protocol/json-limits.ts";
import type { HookConfig } from "../../protocol/runtime.ts";

export interface Verdict {
  status: "completed" | "failed" | "blocked" | "stopped";
  entries: { kind: "warning" | "stop" | "feedback" | "context" | "error"; text: string }[];
}

const BLOCKING_EXIT_CODE = 2;
const NO_REASON = "The hook gave no reason.";

const HookOutput = z.object({
  continue: z.boolean().nullish(),
  stopReason: z.string().nullish(),
  systemMessage: z.string().nullish(),
  decision: z.enum(["approve", "block"]).nullish(),
  reason: z.string().nullish(),
  hookSpecificOutput: z
    .object({
      additionalContext: z.string().nullish(),
      permissionDecision: z.enum(["allow", "deny", "ask"]).nullish(),
      permissionDecisionReason: z.string().nullish(),
      updatedInput: z.unknown().optional(),
    })
    .nullish(),
});

const failed = (text: string): Verdict => ({ status: "failed", entries: [{ kind: "error", text }] });

function blocked(event: HookConfig["event"], reason: string | null | undefined, entries: Verdict["entries"]): Verdict {
  if (event === "SessionStart") return failed("A SessionStart hook cannot block.");
  return { status: "blocked", entries: [...entries, { kind: "feedback", text: reason?.trim() || NO_REASON }] };
}

function fromJson(event: HookConfig["event"], json: unknown): Verdict {
  const { data: output, error } = HookOutput.safeParse(json);
  if (error) return failed(`The hook's JSON is not valid: ${describeIssues(error)}`);
  const specific = output.hookSpecificOutput ?? {};
  const entries: Verdict["entries"] = [];
  if (output.systemMessage) entries.push({ kind: "warning", text: output.systemMessage });
  if (specific.additionalContext) entries.push({ kind: "context", text: specific.additionalContext });

  if (output.continue === false) {
    return { status: "stopped", entries: [...entries, { kind: "stop", text: output.stopReason || NO_REASON }] };
  }
  if (output.decision === "block") return blocked(event, output.reason, entries);
  if (specific.permissionDecision === "deny") return blocked(event, specific.permissionDecisionReason, entries);
  // Running the call as it stands would go against what the hook asked for.
  if (specific.permissionDecision === "ask" || specific.updatedInput != null) {
    return blocked(event, "A hook asked to confirm or rewrite this call, which Heddle does not support.", entries);
  }
  return { status: "completed", entries };
}

export function verdictOf({ event, timeoutMs }: HookConfig, result: RunResult): Verdict {
  if (result.error) return failed(result.error);
  if (result.timedOut) return failed(`hook timed out after ${timeoutMs / 1000}s`);
  if (result.code === BLOCKING_EXIT_CODE) return blocked(event, result.stderr.toString(), []);
  if (result.code !== 0) return failed(`hook exited with code ${result.code}`);

  const text = result.stdout.toString().trim();
  if (text.startsWith("{")) {
    try {
      return fromJson(event, sanitizeJson(JSON.parse(text)));
    } catch (error) {
      if (error instanceof JsonLimitError) return failed(`The hook's output is refused: ${error.message}`);
      return failed(result.truncated ? "The hook's output is too long." : "The hook's output is not valid JSON.");
    }
  }
  const isContext = text !== "" && (event === "SessionStart" || event === "UserPromptSubmit");
  const context = result.truncated ? `${text}\n[truncated]` : text;
  return { status: "completed", entries: isContext ? [{ kind: "context", text: context }] : [] };
}
