// The client's end of the protocol, over any channel of lines.
import { type ErrorCode, HeddleError } from "../protocol/errors.ts";
import { MAX_MESSAGE_BYTES } from "../protocol/json-limits.ts";
import { jsonLine } from "../protocol/json-lines.ts";
import type { RequestId } from "../protocol/wire.ts";
import type { MethodName, ParamsOf, ResultOf } from "../server/methods.ts";
import { ignore } from "../support/deferred.ts";

export interface ServerMessage {
  id?: RequestId | null;
  method?: string;
  params?: Record<string, unknown>;
  result?: unknown;
  error?: { code: number; message: string; data?: { code?: ErrorCode } };
}

type Listener = (message: ServerMessage, characters: number) => void;

const MAX_ERROR_CHARS = 2 ** 20;

/** The server would skip a longer line, and leave its call hanging, or close the socket under every other call. */
function lineOf(message: object): string {
  const line = jsonLine(message);
  // A character takes at most three bytes.
  if (line.length * 3 > MAX_MESSAGE_BYTES && new TextEncoder().encode(line).length > MAX_MESSAGE_BYTES)
    throw new HeddleError("limit_reached", `A message to the server may have at most ${MAX_MESSAGE_BYTES} bytes.`);
  return line;
}

export class RpcClient {
  /** Answers the server's own requests: approvals and calls of the client's tools. */
  onRequest: (method: string, params: Record<string, unknown>) => unknown = (method) => {
    throw new Error(`This client does not answer ${method}.`);
  };
  /** Called once, when the connection ends for any reason. */
  onClose: (reason: HeddleError) => void = ignore;
  readonly #write: (line: string) => void;
  readonly #pending = new Map<ServerMessage["id"], { resolve(result: never): void; reject(error: Error): void }>();
  readonly #listeners = new Set<Listener>();
  #nextId = 1;
  #closedBy: HeddleError | undefined;

  constructor(write: (line: string) => void) {
    this.#write = write;
  }

  request<Name extends MethodName>(method: Name, params: ParamsOf<Name>): Promise<ResultOf<Name>> {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    const id = this.#nextId++;
    return new Promise((resolve, reject) => {
      const line = lineOf({ id, method, params });
      this.#pending.set(id, { resolve, reject });
      this.#write(line);
    });
  }

  send(message: object): void {
    if (!this.#closedBy) this.#write(lineOf(message));
  }

  /** Calls `listener` with every later message, until the returned function is called. */
  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  receive(line: string): void {
    const message: ServerMessage = JSON.parse(line);
    const { id, method, params = {}, result, error } = message;
    if (method === undefined) {
      const waiter = this.#pending.get(id);
      this.#pending.delete(id);
      if (error) waiter?.reject(new HeddleError(error.data?.code ?? "internal", error.message));
      else waiter?.resolve(result as never);
    } else if (id !== undefined) void this.#answer(id, method, params);
    for (const listener of this.#listeners) listener(message, line.length);
  }

  /** Fails what is unanswered, and all that is asked later. */
  close(reason: HeddleError): void {
    if (this.#closedBy) return;
    this.#closedBy = reason;
    for (const { reject } of this.#pending.values()) reject(reason);
    this.#pending.clear();
    this.onClose(reason);
  }

  async #answer(id: RequestId | null, method: string, params: Record<string, unknown>): Promise<void> {
    try {
      this.send({ id, result: await this.onRequest(method, params) });
    } catch (thrown) {
      const { rpcCode, message } = HeddleError.from(thrown);
      this.send({ id, error: { code: rpcCode, message: message.slice(0, MAX_ERROR_CHARS) } });
    }
  }
}

/** A client and the function that closes its connection. It has not sent `initialize` yet. */
export interface Channel {
  rpc: RpcClient;
  close(): Promise<void>;
}
