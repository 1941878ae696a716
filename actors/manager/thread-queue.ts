import { ignore } from "../../src/support/deferred.ts";

/**
 * Runs the work on each thread in the order asked, whether or not the thread is loaded.
 * Work may wait for the queue of a descendant, never for that of its own thread or an ancestor.
 */
export class ThreadQueue {
  readonly #tails = new Map<string, Promise<void>>();

  run<Result>(threadId: string, work: () => Promise<Result>): Promise<Result> {
    const result = (this.#tails.get(threadId) ?? Promise.resolve()).then(work);
    const tail: Promise<void> = result.then(ignore, ignore).then(() => {
      if (this.#tails.get(threadId) === tail) this.#tails.delete(threadId);
    });
    this.#tails.set(threadId, tail);
    return result;
  }
}
