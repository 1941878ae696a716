// What Heddle needs of a transport beyond the SDK's interface.
import { INTERNAL_ERROR, type JSONRPCMessage, type RequestId, type Transport } from "@modelcontextprotocol/client";

export const MAX_MESSAGE_BYTES = 10 * 2 ** 20;
export const TOO_LARGE = `it sent a message of more than ${MAX_MESSAGE_BYTES} bytes`;

/** Takes the place of a response that was too large to keep, so that only its own request fails. */
export const tooLargeResponse = (id: RequestId): JSONRPCMessage => ({
  jsonrpc: "2.0",
  id,
  error: { code: INTERNAL_ERROR, message: TOO_LARGE },
});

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
