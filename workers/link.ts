// Calls between two threads. Whatever one side sends in a turn of its event loop crosses as one comlink call, because
// a call costs as much as dozens of frames. Unlike bare comlink, errors keep their codes and no call hangs for ever.
import { MessagePort } from "node:worker_threads";
import { expose, transfer, wrap } from "comlink";
import nodeEndpoint from "comlink/dist/esm/node-adapter.mjs";
import { type ErrorCode, HeddleError, messageOf } from "../src/protocol/errors.ts";
import { logError } from "../src/support/log.ts";
import type { Methods, Remote } from "../src/support/remote.ts";

/** Flat, since cloning pays for each object and each field name. A cast has no id. */
type Request = [id: number | null, method: string, ...args: unknown[]];
type Response = { id: number; value: unknown } | { id: number; code: ErrorCode; message: string };
type Batch = [responses: Response[], requests: Request[]];
type Deliver = (batch: Batch) => void;

/** With a thousand sockets ready, Node reads on for up to a second before a turn of its loop ends. */
const MAX_BATCH = 128;
/** A worker's stack is larger than the main thread's, so it can write a message that the main thread cannot read. */
const MAX_DEPTH = 1000;

/** Throws for a value that would cost the other frames of its batch their delivery too. */
function assertCanCross(value: unknown, depth = 0): void {
  if (typeof value === "function" || typeof value === "symbol")
    throw new TypeError(`A ${typeof value} cannot be sent to another thread.`);
  if (typeof value !== "object" || value === null) return;
  if (depth > MAX_DEPTH)
    throw new HeddleError("limit_reached", `A value is nested more than ${MAX_DEPTH} deep, and cannot be read.`);
  if (Array.isArray(value)) for (const element of value) assertCanCross(element, depth + 1);
  else if (!ArrayBuffer.isView(value) && !(value instanceof MessagePort))
    for (const key in value) assertCanCross(value[key as keyof object], depth + 1);
}

export class Link<Other> implements Remote<Other> {
  readonly #port: MessagePort;
  readonly #local: Methods;
  /** Null once closed, since comlink keeps a link alive for as long as its proxy is. */
  #deliver: ((batch: Batch) => Promise<void>) | null;
  readonly #pending = new Map<number, PromiseWithResolvers<never>>();
  #responses: Response[] = [];
  #requests: Request[] = [];
  #ports: MessagePort[] = [];
  #nextId = 0;
  #closedBy: HeddleError | undefined;

  constructor(port: MessagePort, local: object) {
    const endpoint = nodeEndpoint(port);
    this.#port = port;
    this.#local = local as Methods;
    this.#deliver = wrap<Deliver>(endpoint);
    expose((batch: Batch) => this.#receive(batch), endpoint);
    port.on("messageerror", (error) => this.#break(error));
  }

  get closed(): boolean {
    return this.#closedBy !== undefined;
  }

  readonly call: Remote<Other>["call"] = (method, ...args) => {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    const id = this.#nextId++;
    const result = Promise.withResolvers<never>();
    try {
      this.#request([id, method, ...args]);
      this.#pending.set(id, result);
    } catch (error) {
      result.reject(error);
    }
    return result.promise;
  };

  readonly cast: Remote<Other>["cast"] = (method, ...args) => {
    try {
      if (!this.#closedBy) this.#request([null, method, ...args]);
    } catch (error) {
      this.#break(error);
    }
  };

  close(reason: HeddleError): void {
    this.#closedBy ??= reason;
    this.#deliver = null;
    this.#port.close();
    for (const { reject } of this.#pending.values()) reject(reason);
    this.#pending.clear();
  }

  #request(request: Request): void {
    assertCanCross(request);
    this.#flushSoon();
    this.#transferIfPort(request[2]);
    if (this.#requests.push(request) >= MAX_BATCH) this.#flush();
  }

  #respond(response: Response): void {
    assertCanCross(response);
    this.#flushSoon();
    if ("value" in response) this.#transferIfPort(response.value);
    this.#responses.push(response);
  }

  /** A port may cross as a result or as a first argument. */
  #transferIfPort(value: unknown): void {
    if (value instanceof MessagePort) this.#ports.push(value);
  }

  #flushSoon(): void {
    if (this.#responses.length + this.#requests.length === 0) setImmediate(() => this.#flush());
  }

  #flush(): void {
    if (this.#responses.length + this.#requests.length === 0) return;
    const [batch, ports]: [Batch, MessagePort[]] = [[this.#responses, this.#requests], this.#ports];
    this.#responses = [];
    this.#requests = [];
    this.#ports = [];
    if (ports.length) transfer(batch, ports as never[]);
    this.#deliver?.(batch).catch((error: unknown) => this.#break(error));
  }

  /** Frames were lost, so neither side can trust its picture of the other. */
  #break(cause: unknown): void {
    logError("A link between threads broke", cause);
    this.close(new HeddleError("internal", `A message between threads was lost: ${messageOf(cause)}`, { cause }));
  }

  #receive([responses, requests]: Batch): void {
    for (const response of responses) {
      const result = this.#pending.get(response.id);
      this.#pending.delete(response.id);
      if ("value" in response) result?.resolve(response.value as never);
      else result?.reject(new HeddleError(response.code, response.message));
    }
    if (requests.length === 0) return;
    // Callers act on their results first, so that a reply reaches a client before the events that follow from it.
    // `nextTick` from inside a microtask runs after all pending microtasks, and before the next message.
    void Promise.resolve().then(() =>
      process.nextTick(() => {
        for (const request of requests) if (!this.#closedBy) void this.#serve(request);
      }),
    );
  }

  async #serve([id, method, ...args]: Request): Promise<void> {
    try {
      const value = (this.#local[method] as Methods[string]).apply(this.#local, args);
      if (id !== null) this.#respond({ id, value: await value });
      else if (value instanceof Promise) await value;
    } catch (thrown) {
      // Only the message crosses, so the stack of a bug is logged here.
      if (id === null || !(thrown instanceof HeddleError)) logError(`${method} failed`, thrown);
      const { code, message } = HeddleError.from(thrown);
      if (id !== null) this.#respond({ id, code, message });
    }
  }
}
