import { HeddleError } from "../../protocol/errors.ts";
import { type Turn, wordsOf } from "../../protocol/items.ts";
import { type Deferred, deferred } from "../../support/deferred.ts";
import type { DemoServer } from "./setup.ts";

/** Follows turns on the server process that runs now. */
export class Turns {
  readonly #server: DemoServer;
  readonly #open = new Map<unknown, Deferred<Turn>>();

  constructor(server: DemoServer) {
    this.#server = server;
    server.rpc.listen(({ method, params }) => {
      if (method === "turn/completed") this.#open.get(params?.threadId)?.resolve(params?.turn as Turn);
    });
    server.lost.catch((error: unknown) => {
      for (const ended of this.#open.values()) ended.reject(error);
    });
  }

  /** The answer of the thread's turn that `begin` starts. */
  async answerTo(threadId: string, begin: () => Promise<unknown>): Promise<string> {
    const ended = deferred<Turn>();
    this.#open.set(threadId, ended);
    await begin();
    const { status, error, items } = await ended.promise;
    this.#open.delete(threadId);
    if (status !== "completed") throw new HeddleError("turn_failed", `A turn ended ${status}. ${error?.message ?? ""}`);
    return items.map(wordsOf).join("");
  }

  ask(threadId: string, text: string): Promise<string> {
    const { rpc } = this.#server;
    return this.answerTo(threadId, () => rpc.request("turn/start", { threadId, input: [{ type: "text", text }] }));
  }
}
