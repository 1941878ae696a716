import { resolve } from "node:path";
import { quote } from "shell-quote";
import * as z from "zod";
import type { Environment, ProcessRequest } from "../../environment/environment.ts";
import { HeddleError, invalidParams, messageOf } from "../../protocol/errors.ts";
import type { Item } from "../../protocol/items.ts";
import { patchInCommand } from "../patch/heredoc.ts";
import { defineTool, type ToolContext } from "../tool.ts";
import type { ApprovalRequest } from "../types.ts";
import { runPatch } from "./apply-patch.ts";
import { needsApproval } from "./approvals.ts";
import { clampYield, MaxOutputTokens, Text, YIELD_MS } from "./fields.ts";

/** Linux takes 128 KB in one argument, and the script may gain a prefix. */
const MAX_SCRIPT_BYTES = 124 * 1024;
const PLAIN_OUTPUT = { TERM: "dumb", NO_COLOR: "1", PAGER: "cat", GIT_PAGER: "cat", GH_PAGER: "cat" };

const Input = z.object({
  cmd: Text.describe("The shell script."),
  workdir: Text.optional().describe("Where to run it. Default: the working folder."),
  shell: Text.optional().describe("Default: the user's shell."),
  login: z.boolean().optional().describe("Load the user's profile. Default true."),
  tty: z.boolean().optional().describe("Run in a terminal, which a command needs to take input."),
  yield_time_ms: z.number().optional().describe("How long to wait, 250 to 30000. Default 10000."),
  max_output_tokens: MaxOutputTokens,
  sandbox_permissions: z
    .enum(["use_default", "require_escalated"])
    .optional()
    .describe("require_escalated asks for approval to run outside the sandbox."),
  justification: z.string().optional().describe("With require_escalated: the reason, for whoever approves."),
});
type Input = z.output<typeof Input>;

function approvalFor(
  { command, cwd, commandActions }: Item<"commandExecution">,
  { justification, tty = false }: Input,
  { confined }: Environment,
  context: ToolContext,
): ApprovalRequest {
  const environmentId = context.config.settings.environments[0]?.environmentId ?? null;
  return {
    method: "item/commandExecution/requestApproval",
    params: { kind: "command", environmentId, reason: justification ?? null, command, cwd, commandActions },
    action: `Run ${confined ? "inside" : "outside"} the sandbox${tty ? ", in a terminal" : ""}, in ${cwd}: ${command}`,
    // Consent to run a command in the sandbox is not consent to run it outside, or to type into it.
    keys: [JSON.stringify(["command", command, cwd, confined, tty])],
  };
}

async function runCommand(input: Input, cwd: string, own: Environment, context: ToolContext): Promise<string> {
  const { allowLoginShell } = context.config.runtime.sandbox;
  const { cmd: script, login = allowLoginShell } = input;
  if (login && !allowLoginShell) throw invalidParams("The config sets allow_login_shell = false. Leave login out.");
  if (Buffer.byteLength(script) > MAX_SCRIPT_BYTES) {
    throw new HeddleError(
      "limit_reached",
      `cmd is over ${MAX_SCRIPT_BYTES} bytes. Write it to a file with apply_patch.`,
    );
  }
  const escalated = own.confined && input.sandbox_permissions === "require_escalated";
  const breach = escalated ? "the command would run outside the sandbox" : null;
  const asks = needsApproval(context.config.settings.approvalPolicy, breach);
  const environment = escalated ? own.unconfined() : own;
  if ((await environment.kind(cwd)) !== "folder") {
    throw invalidParams(`The folder ${cwd} does not exist${environment.confined ? ", or the sandbox hides it" : ""}.`);
  }

  const shell = input.shell || environment.shell;
  const item: Item<"commandExecution"> = {
    type: "commandExecution",
    id: context.callId,
    command: quote([shell, login ? "-lc" : "-c", script]),
    cwd,
    processId: context.commands.newId(),
    source: "unifiedExecStartup",
    status: "inProgress",
    commandActions: [{ type: "unknown", command: script }],
    aggregatedOutput: null,
    exitCode: null,
    durationMs: null,
  };
  context.startItem(item);
  if (asks && !(await context.approve(approvalFor(item, input, environment, context)))) {
    context.completeItem({ ...item, status: "declined" });
    return "The command was rejected by the user or reviewer, and did not run.";
  }
  const request: ProcessRequest = {
    program: { script, shell, login },
    cwd,
    env: { ...PLAIN_OUTPUT, CODEX_THREAD_ID: context.thread.id },
    io: input.tty ? "pty" : "merged",
    lossy: true,
    signal: context.signal,
  };
  const session = await context.commands.start(environment, request, item, context).catch((error: unknown) => {
    context.completeItem({ ...item, status: "failed", aggregatedOutput: messageOf(error) });
    throw error;
  });
  const yieldMs = clampYield(input.yield_time_ms ?? YIELD_MS.exec);
  return context.commands.attend(session, yieldMs, input.max_output_tokens, context);
}

export const execCommand = defineTool({
  name: "exec_command",
  description:
    "Runs a shell command. One that outlasts yield_time_ms keeps running, and you get a session ID for write_stdin.",
  input: Input,
  async run(input, context) {
    const environment = await context.environment();
    const cwd = resolve(environment.cwd, input.workdir ?? ".");
    const heredoc = patchInCommand(input.cmd);
    if (heredoc) return runPatch(heredoc.patch, resolve(cwd, heredoc.folder), environment, context);
    return runCommand(input, cwd, environment, context);
  },
});
