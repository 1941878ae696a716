import type * as z from "zod";

/** Each kind of failure, with the JSON-RPC code that it has on the wire. */
const RPC_CODES = {
  invalid_request: -32600,
  unsupported_operation: -32601,
  invalid_params: -32602,
  internal: -32603,
  overloaded: -32001,
  invalid_config: -32600,
  thread_not_found: -32600,
  already_running: -32600,
  session_configured_not_first_event: -32603,
  limit_reached: -32600,
  store_failed: -32603,
  worker_lost: -32603,
  shutting_down: -32603,
  turn_failed: -32603,
  check_failed: -32603,
  turn_interrupted: -32603,
  disconnected: -32603,
} as const;

export type ErrorCode = keyof typeof RPC_CODES;

/** Programs read `code`; people read `message`, which names the cause and, where there is one, the remedy. */
export class HeddleError extends Error {
  override readonly name = "HeddleError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  get rpcCode(): number {
    return RPC_CODES[this.code];
  }

  /** Anything thrown that is not already a HeddleError counts as an internal failure. */
  static from(thrown: unknown): HeddleError {
    // `instanceof` alone would throw for a revoked proxy.
    if (Error.isError(thrown) && thrown instanceof HeddleError) return thrown;
    return new HeddleError("internal", messageOf(thrown), { cause: thrown });
  }
}

function describeObject(thrown: object): string {
  if ("message" in thrown && typeof thrown.message === "string" && thrown.message) return thrown.message;
  if (thrown instanceof AggregateError && thrown.errors.length > 0) return thrown.errors.map(messageOf).join("; ");
  const text = "toString" in thrown && !Array.isArray(thrown) ? String(thrown) : "[object Object]";
  if (!text.includes("[object ")) return text;
  try {
    return JSON.stringify(thrown, (_, value) => (typeof value === "bigint" ? String(value) : value)) ?? text;
  } catch {
    return `an object with the fields ${Object.keys(thrown).join(", ")}`;
  }
}

/** A readable message for anything that can be thrown, by users' code too. It never throws itself. */
export function messageOf(thrown: unknown): string {
  try {
    return typeof thrown === "object" && thrown !== null ? describeObject(thrown) : String(thrown);
  } catch {
    return "a value that cannot be read";
  }
}

export const invalidRequest = (message: string): HeddleError => new HeddleError("invalid_request", message);

export const invalidParams = (message: string): HeddleError => new HeddleError("invalid_params", message);

export const shuttingDown = (): HeddleError => new HeddleError("shutting_down", "The server is shutting down.");

// Codex's clients match these three phrases.
export const threadNotFound = (id: string): HeddleError =>
  new HeddleError("thread_not_found", `thread not found: ${id}`);

export const threadNotLoaded = (id: string): HeddleError =>
  new HeddleError("thread_not_found", `thread not loaded: ${id}`);

export const noRolloutFound = (id: string): HeddleError =>
  new HeddleError("thread_not_found", `no rollout found for thread id ${id}`);

export const alreadyRunning = (id: string): HeddleError =>
  new HeddleError("already_running", `thread ${id} is already running`);

/** One line that names the first few fields at fault. */
export const describeIssues = ({ issues }: Pick<z.ZodError, "issues">): string =>
  issues
    .slice(0, 5)
    .map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message))
    .join("; ");
