import type { Client } from "../../actors/clients/client.ts";
import type { OpenRequests } from "../../actors/clients/open-requests.ts";
import type { LoadedThread, Threads } from "../../actors/thread/contract.ts";
import type { RpcClient, ServerMessage } from "../client/rpc-client.ts";
import type { Turn } from "../protocol/items.ts";
import type { ThreadSettings } from "../protocol/settings.ts";
import type { ThreadStatus } from "../protocol/thread.ts";
import { deferred } from "../support/deferred.ts";

export interface HandleParts {
  /** A connection to the thread's server, which the handles share. */
  rpc: Pick<RpcClient, "request">;
  threads: Pick<Threads, "require">;
  requests: Pick<OpenRequests, "answer" | "askAgain">;
}

const messagesIn = (lines: string): ServerMessage[] =>
  lines
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

/** A loaded thread. There is one handle for each, for as long as it stays loaded. */
export class ThreadHandle {
  readonly id: string;
  readonly #parts: HandleParts;
  readonly #thread: LoadedThread;

  constructor(parts: HandleParts, thread: LoadedThread) {
    this.id = thread.id;
    this.#parts = parts;
    this.#thread = thread;
  }

  get status(): ThreadStatus {
    return this.#thread.status;
  }

  get settings(): ThreadSettings {
    return this.#thread.config.settings;
  }

  /** What the start and the extensions gave it. */
  get data(): Readonly<Record<string, unknown>> {
    return this.#thread.data;
  }

  /** Calls `listener` with the thread's notifications until the returned function is called. It keeps nothing loaded. */
  listen(listener: (notification: { method: string; params: Record<string, unknown> }) => void): () => void {
    const client: Client = {
      passive: true,
      send(_, lines) {
        for (const { method = "", params = {} } of messagesIn(lines))
          queueMicrotask(() => listener({ method, params }));
      },
    };
    this.#thread.watch(client);
    return () => void this.#thread.unwatch(client);
  }

  /**
   * Starts a turn, or joins the running one, and resolves at its end. An approval or a tool call that no other client
   * answers is refused.
   */
  async run(text: string): Promise<Turn> {
    const { threads, requests } = this.#parts;
    // The thread may have been unloaded and loaded again since this handle was made.
    const thread = threads.require(this.id);
    const ended = deferred<Turn>();
    const started = this.#startTurn(text);
    const client: Client = {
      send(method, lines) {
        for (const { id, params } of messagesIn(lines)) {
          if (id != null) requests.answer(client, id, { error: "A ThreadHandle answers no requests." });
          if (method !== "turn/completed") continue;
          const turn = params?.turn as Turn;
          started.then((own) => own.id === turn.id && ended.resolve(turn), ended.reject);
        }
      },
    };
    thread.watch(client);
    requests.askAgain(client);
    try {
      await started;
      return await ended.promise;
    } finally {
      thread.unwatch(client);
    }
  }

  async interrupt(): Promise<void> {
    await this.#thread.enqueue((thread) => thread.interrupt());
  }

  /** Unloads the thread. A stored one can be resumed. */
  async shutdown(): Promise<void> {
    await this.#thread.enqueue((thread) => thread.unload({ closes: true }));
  }

  async #startTurn(text: string): Promise<Turn> {
    const { rpc } = this.#parts;
    const threadId = this.id;
    const { turn } = await (this.#thread.record.agent
      ? rpc.request("heddle/agent/followup", { threadId, message: text })
      : rpc.request("turn/start", { threadId, input: [{ type: "text", text }] }));
    return turn;
  }
}
