// What Heddle needs of a transport beyond the SDK's interface.
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";

export const MAX_MESSAGE_BYTES = 10 * 2 ** 20;

/** How long a server gets to end by itself when it is closed. */
export const GRACE_MS = 500;

export interface ServerTransport extends Transport {
  /** Why the transport closed, if nobody asked it to. */
  readonly lost: string | null;
  /** The values that the server was given, which no message may repeat. */
  readonly secrets: readonly string[];
}

/** Waits for the work to end either way, but no longer than the grace period. */
export function withinGrace(work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, GRACE_MS);
    const done = (): void => resolve(clearTimeout(timer));
    work.then(done, done);
  });
}
