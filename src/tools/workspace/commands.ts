// exec_command and write_stdin, for one thread.
import { randomInt } from "node:crypto";
import type { Launcher, SpawnSpec } from "../../environment/local/process/launcher.ts";
import type { Policy } from "../../environment/local/sandbox/policy.ts";
import { confine } from "../../environment/local/sandbox/sandbox.ts";
import { HeddleError, invalidParams } from "../../protocol/errors.ts";
import type { Item } from "../../protocol/items.ts";
import type { ApprovalRequest, CallContext } from "../types.ts";
import { needsApproval } from "./approvals.ts";
import type { ExecArguments, StdinArguments } from "./arguments.ts";
import { commandLineOf } from "./command-line.ts";
import { CommandSession } from "./command-session.ts";

const MAX_SESSIONS = 64;
const YIELD_MS = { least: 250, most: 30_000, mostPolling: 300_000, exec: 10_000, polling: 5_000 };
const CTRL_C = "\u0003";

const clampYield = (ms: number, mostMs: number = YIELD_MS.most): number =>
  Math.min(Math.max(ms, YIELD_MS.least), mostMs);

function approvalFor(
  item: Item<"commandExecution">,
  args: ExecArguments,
  confined: boolean,
  context: CallContext,
): ApprovalRequest {
  const { command, cwd, commandActions } = item;
  const environmentId = context.config.settings.environments[0]?.environmentId ?? null;
  return {
    method: "item/commandExecution/requestApproval",
    params: { kind: "command", environmentId, reason: args.justification ?? null, command, cwd, commandActions },
    action: `Run ${confined ? "inside" : "outside"} the sandbox${args.tty ? ", in a terminal" : ""}, in ${cwd}: ${command}`,
    // Consent to run a command in the sandbox is not consent to run it outside, or to type into it.
    keys: [JSON.stringify(["command", command, cwd, confined, args.tty === true])],
  };
}

export class Commands {
  readonly #launcher: Launcher;
  /** Commands that run, or whose end the model has not been told. Oldest first. */
  readonly #sessions = new Map<number, CommandSession>();
  /** Processes that may have left others running behind them. */
  #uncontainedIds: number[] = [];
  /** Random, so that an ID in the history from before a restart names no new command. */
  #lastId = randomInt(1000, 90_000);

  constructor(launcher: Launcher) {
    this.#launcher = launcher;
  }

  get hasLiveProcess(): boolean {
    return this.live.length > 0;
  }

  get live(): CommandSession[] {
    return [...this.#sessions.values()].filter(({ exit }) => !exit);
  }

  async exec(
    callId: string,
    args: ExecArguments,
    cwd: string,
    policyNow: () => Policy,
    context: CallContext,
  ): Promise<string> {
    const { spec, shown } = commandLineOf(args, cwd, context);
    const policy = policyNow();
    const escalated = policy.confined && args.sandbox_permissions === "require_escalated";
    const asks = needsApproval(
      context.config.settings.approvalPolicy,
      escalated ? "the command would run outside the sandbox" : null,
    );
    const id = ++this.#lastId;
    const item: Item<"commandExecution"> = {
      type: "commandExecution",
      id: callId,
      command: shown,
      cwd,
      processId: String(id),
      source: "unifiedExecStartup",
      status: "inProgress",
      commandActions: [{ type: "unknown", command: args.cmd }],
      aggregatedOutput: null,
      exitCode: null,
      durationMs: null,
    };
    context.startItem(item);
    if (asks && !(await context.approve(approvalFor(item, args, policy.confined && !escalated, context)))) {
      context.completeItem({ ...item, status: "declined" });
      return "The command was rejected by the user or reviewer, and did not run.";
    }
    let session: CommandSession;
    try {
      context.signal.throwIfAborted();
      // The disk may have changed during an approval.
      session = this.#start(id, escalated ? spec : confine(asks ? policyNow() : policy, spec), item, context);
    } catch (error) {
      context.completeItem({ ...item, status: "failed", aggregatedOutput: HeddleError.from(error).message });
      throw error;
    }
    return this.#attend(session, clampYield(args.yield_time_ms ?? YIELD_MS.exec), args.max_output_tokens, context);
  }

  async writeStdin(args: StdinArguments, context: CallContext): Promise<string> {
    const session = this.#sessions.get(args.session_id);
    if (!session) throw invalidParams(`There is no session with ID ${args.session_id}: its command has ended.`);
    const stdin = args.chars ?? "";
    if (stdin && !session.exit) {
      if (session.hasTerminal) void session.handle.write(stdin);
      else if (stdin === CTRL_C) session.handle.signal("SIGINT");
      else throw invalidParams(`Session ${session.id} takes no input. Run the command again with tty: true.`);
    }
    const { id: itemId, processId } = session.item;
    if (!session.exit) context.notify("item/commandExecution/terminalInteraction", { itemId, processId, stdin });
    const yieldMs = stdin
      ? clampYield(args.yield_time_ms ?? YIELD_MS.least)
      : clampYield(args.yield_time_ms ?? YIELD_MS.polling, YIELD_MS.mostPolling);
    return this.#attend(session, yieldMs, args.max_output_tokens, context);
  }

  async endAll(): Promise<void> {
    const { live } = this;
    const ids = [...this.#uncontainedIds, ...live.map(({ handle }) => handle.id)];
    this.#uncontainedIds = [];
    this.#sessions.clear();
    await Promise.all([this.#launcher.kill(ids), ...live.map(({ ended }) => ended)]);
  }

  #start(id: number, spec: SpawnSpec, item: Item<"commandExecution">, context: CallContext): CommandSession {
    if (this.#sessions.size >= MAX_SESSIONS) {
      const finished = [...this.#sessions.values()].find(({ exit }) => exit);
      if (!finished) {
        const remedy = "Wait for one, or end one by writing \\u0003 to it.";
        throw new HeddleError("limit_reached", `The limit of ${MAX_SESSIONS} running commands is reached. ${remedy}`);
      }
      this.#sessions.delete(finished.id);
    }
    const session = new CommandSession(id, this.#launcher, spec, item, context);
    this.#sessions.set(id, session);
    if (!spec.contained) this.#uncontainedIds.push(session.handle.id);
    return session;
  }

  async #attend(
    session: CommandSession,
    yieldMs: number,
    maxTokens: number | null | undefined,
    context: CallContext,
  ): Promise<string> {
    const startedAtMs = Date.now();
    context.describe(session.item.command);
    await session.wait(yieldMs, context.signal);
    if (session.exit) this.#sessions.delete(session.id);
    return session.report(Date.now() - startedAtMs, maxTokens);
  }
}
