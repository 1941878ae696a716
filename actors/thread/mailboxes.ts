import { HeddleError } from "../../src/protocol/errors.ts";
import { KeyedQueue } from "../../src/support/keyed-queue.ts";
import { logError } from "../../src/support/log.ts";

/**
 * One mailbox for each thread id. XState's own takes the next event at the first `await`, and exists only while the
 * thread is loaded. These wait for a whole request, and also order those that load or delete a thread.
 */
export class Mailboxes extends KeyedQueue {
  runInBackground(threadId: string, work: () => unknown): void {
    this.run(threadId, work).catch((error: unknown) => {
      if (error instanceof HeddleError && error.code === "shutting_down") return;
      logError(`Work on thread ${threadId} failed`, error);
    });
  }
}
