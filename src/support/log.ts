import { HeddleError, messageOf } from "../protocol/errors.ts";
import { escapeLineSeparators } from "../protocol/json-lines.ts";

/**
 * Writes to stderr, since stdout belongs to the protocol. A `HeddleError` is an expected failure, and its message
 * is enough. Any other error is a bug, and is logged with its stack.
 */
export function logError(what: string, cause: unknown): void {
  const stack = cause instanceof Error && !(cause instanceof HeddleError) ? cause.stack : undefined;
  process.stderr.write(escapeLineSeparators(`heddle: ${what}: ${stack ?? messageOf(cause)}\n`));
}

/** A `catch` handler for work whose expected failures need no answer, or are reported elsewhere. */
export function logIfBug(error: unknown): undefined {
  if (!(error instanceof HeddleError)) logError("Unexpected error", error);
}
