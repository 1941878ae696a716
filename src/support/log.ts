import { messageOf } from "../protocol/errors.ts";

/** Stdout belongs to the protocol, so the log goes to stderr. */
export function logError(what: string, cause: unknown): void {
  process.stderr.write(`heddle: ${what}: ${messageOf(cause)}\n`);
}
