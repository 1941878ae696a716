// `heddle exec`: one turn, on a server of its own.
import { existsSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { RpcClient } from "../../client/rpc-client.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import type { Turn } from "../../protocol/items.ts";
import { deferred } from "../../support/deferred.ts";
import { greet, ownChannel } from "../channel.ts";
import { untilSignalled } from "../signals.ts";
import { type ExecFlags, existing, limitOverridesOf, type TurnRequest, turnRequestOf } from "./flags.ts";
import { JsonReport } from "./json-report.ts";
import { type ResumeTarget, resumeThread, startThread } from "./open-thread.ts";
import type { Notification, OpenedThread, Report } from "./report.ts";
import { TextReport } from "./text-report.ts";

interface Outcome {
  threadId: string;
  turn: Turn;
  lastMessage?: string;
}

/** Nobody is there to ask. */
function refuse(method: string): object {
  if (method === "item/tool/call") throw invalidRequest("This tool belongs to a client that is not connected.");
  return method === "mcpServer/elicitation/request" ? { action: "decline" } : { decision: "decline" };
}

/** Reports the thread's notifications until its turn ends. Those of its subagents are passed over. */
function follower(threadId: string, report: Report, finish: (outcome: Outcome) => void): (heard: Notification) => void {
  const outcome: Omit<Outcome, "turn"> = { threadId };
  return (notification) => {
    const { method, params } = notification;
    if ((params.threadId ?? threadId) !== threadId) return;
    if (method === "item/completed" && params.item.type === "agentMessage") outcome.lastMessage = params.item.text;
    if (method === "turn/completed") finish({ ...outcome, turn: params.turn });
    else if (method === "warning" || method === "guardianWarning") report.warn(params.message);
    else if (method === "configWarning") report.warn(`${params.summary} ${params.details ?? ""}`.trimEnd());
    else report.hear(notification);
  };
}

async function converse(
  rpc: RpcClient,
  open: () => Promise<OpenedThread>,
  request: TurnRequest | null,
  report: Report,
  stopped: Promise<unknown>,
): Promise<Outcome> {
  // Warnings can come before the reply that names the thread has been handled.
  const early: Notification[] = [];
  let hear = (notification: Notification): unknown => early.push(notification);
  const stopListening = rpc.listen((message) => message.id === undefined && hear(message as Notification));
  const finished = deferred<Outcome>();
  void Promise.race([finished.promise, stopped]).then(stopListening);
  rpc.onRequest = refuse;

  await greet(rpc, "heddle_exec", report.unwanted);
  const opened = await open();
  report.begin(opened);
  hear = follower(opened.thread.id, report, finished.resolve);
  early.forEach(hear);
  const threadId = opened.thread.id;
  if (request) await rpc.request("turn/start", { ...request, threadId });
  else if (!(await rpc.request("heddle/tree/continue", { threadId })).continued.includes(threadId))
    throw invalidRequest("There is no prompt, and no turn was cut short. Give a prompt as an argument, or on stdin.");
  return finished.promise;
}

/** Exits with 0 only for a completed turn. A signal, or a closed stdout, interrupts the turn and ends its commands. */
export async function runExec(prompt: string | undefined, flags: ExecFlags, target?: ResumeTarget): Promise<void> {
  const cwd = existing("folder", flags.cd ?? ".");
  if (flags.outputLastMessage) existing("folder", dirname(flags.outputLastMessage));
  if (flags.cyberAccessProgram) console.error("Heddle has no cyber access programs; that flag is ignored.");
  const request = await turnRequestOf(flags, prompt, !target);
  // An older answer must not pass for this run's. It is emptied only now, since the prompt may have been read from it.
  if (flags.outputLastMessage && existsSync(flags.outputLastMessage)) writeFileSync(flags.outputLastMessage, "");
  const overrides = [...(flags.config ?? []), ...limitOverridesOf(flags)];
  const report = flags.json || flags.experimentalJson ? new JsonReport() : new TextReport(flags.color);
  const broken = new Promise((resolve) =>
    [process.stdout, process.stderr].map((stream) => stream.on("error", resolve)),
  );
  const stopped = Promise.race([untilSignalled(), broken]).then(() => null);

  const { rpc, close } = await ownChannel({ cwd, overrides, profile: flags.profile, source: "exec" });
  const open = (): Promise<OpenedThread> =>
    target ? resumeThread(rpc, flags, cwd, target) : startThread(rpc, flags, cwd);
  try {
    const outcome = await Promise.race([converse(rpc, open, request, report, stopped), stopped]);
    const isComplete = outcome?.turn.status === "completed";
    process.exitCode = isComplete ? 0 : 1;
    if (outcome) {
      const usage = await rpc.request("heddle/usage/read", { threadId: outcome.threadId });
      report.end(outcome.turn, isComplete ? outcome.lastMessage : undefined, usage);
    }
    if (isComplete && flags.outputLastMessage) writeFileSync(flags.outputLastMessage, outcome.lastMessage ?? "");
  } finally {
    await close();
  }
}

/** With `--last`, the only argument is the prompt. */
export function runResume(args: string[], flags: ExecFlags & { last?: boolean; all?: boolean }): Promise<void> {
  const [first, second] = args;
  if (flags.last && second === undefined) return runExec(first, flags, { all: flags.all === true });
  if (!flags.last && first) return runExec(second, flags, { name: first });
  throw invalidRequest("Give either a thread's id or --last.");
}
