import { ignore } from "./deferred.ts";

/** Runs the work for each key one piece at a time, in the order asked. A key with no work takes no memory. */
export class KeyedQueue {
  readonly #tails = new Map<string, Promise<void>>();

  run<Result>(key: string, work: () => Result | Promise<Result>): Promise<Result> {
    const result = (this.#tails.get(key) ?? Promise.resolve()).then(work);
    const tail: Promise<void> = result.then(ignore, ignore).then(() => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    });
    this.#tails.set(key, tail);
    return result;
  }
}
