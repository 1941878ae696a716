// The commands of one thread, which may outlive their calls and turns.
import { randomInt } from "node:crypto";
import type { Environment, ProcessRequest } from "../../environment/environment.ts";
import { HeddleError } from "../../protocol/errors.ts";
import type { Item } from "../../protocol/items.ts";
import type { CallContext } from "../types.ts";
import { CommandSession } from "./command-session.ts";

const MAX_SESSIONS = 64;

export class RunningCommands {
  /** By process ID: commands that run, or whose end the model has not been told. Oldest first. */
  readonly #sessions = new Map<string | null, CommandSession>();
  /** Random, so that an ID in the history from before a restart names no new command. */
  #lastId = randomInt(1000, 90_000);

  get live(): CommandSession[] {
    return [...this.#sessions.values()].filter(({ exit }) => !exit);
  }

  newId(): string {
    return String(++this.#lastId);
  }

  find(processId: string): CommandSession | undefined {
    return this.#sessions.get(processId);
  }

  async start(
    environment: Environment,
    request: ProcessRequest,
    item: Item<"commandExecution">,
    context: CallContext,
  ): Promise<CommandSession> {
    context.signal.throwIfAborted();
    this.#makeRoom();
    const session = new CommandSession(environment, request, item, context);
    this.#sessions.set(item.processId, session);
    await session.started.catch((error: unknown) => {
      this.#sessions.delete(item.processId);
      throw error;
    });
    return session;
  }

  /** Waits for a command, and tells the model how it stands. */
  async attend(
    session: CommandSession,
    yieldMs: number,
    maxTokens: number | undefined,
    context: CallContext,
  ): Promise<string> {
    const startedAtMs = Date.now();
    context.describe(session.item.command);
    await session.wait(yieldMs, context);
    if (session.exit) this.#sessions.delete(session.item.processId);
    const limit = context.config.runtime.toolOutputTokenLimit;
    return session.report(Date.now() - startedAtMs, Math.min(maxTokens ?? limit, limit));
  }

  /** Resolves once the item of each is complete. */
  async endAll(): Promise<void> {
    const { live } = this;
    this.#sessions.clear();
    await Promise.all(live.map((session) => session.kill()));
  }

  #makeRoom(): void {
    if (this.#sessions.size < MAX_SESSIONS) return;
    const finished = this.#sessions.values().find(({ exit }) => exit);
    if (!finished) {
      const remedy = "Wait for one, or end one by writing \\u0003 to it.";
      throw new HeddleError("limit_reached", `The limit of ${MAX_SESSIONS} running commands is reached. ${remedy}`);
    }
    this.#sessions.delete(finished.item.processId);
  }
}
