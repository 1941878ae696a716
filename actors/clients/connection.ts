// One client's connection. It parses and checks each message, and sees that every request gets one reply.

import { type Actor, createActor, toPromise } from "xstate";
import * as z from "zod";
import { type ClientInfo, connectionMachine } from "../../machines/connection.ts";
import { describeIssues, HeddleError, invalidRequest, messageOf, shuttingDown } from "../../src/protocol/errors.ts";
import { sanitizeJson } from "../../src/protocol/json-limits.ts";
import { UNCOMPILED } from "../../src/protocol/parsing.ts";
import { errorLine, notificationLine, type RequestId } from "../../src/protocol/wire.ts";
import { logError, logIfBug } from "../../src/support/log.ts";
import type { Span, Tracing } from "../../src/tracing/span.ts";
import type { ClientAnswer } from "../session/contract.ts";
import type { Client } from "./client.ts";
import type { Clients } from "./clients.ts";

/** The way out to a client. */
export interface Transport {
  /** Whole lines. */
  write(lines: string): void;
  /** Pending while the client is behind. A transport that drops a slow client instead never has to wait. */
  drained(): Promise<void> | undefined;
}

/** What a connection checks a request against. */
export interface MethodSchema {
  params: z.ZodType;
  /** The whole method, or these fields of it, need the `experimentalApi` capability. */
  experimental?: true | readonly string[];
}

/** A request that has passed its method's checks. */
export interface ClientRequest {
  readonly id: RequestId;
  /** As the client sent it. */
  readonly message: { method: string; params: unknown; trace?: unknown };
  /** As the method's schema reads them. */
  readonly params: unknown;
  readonly span: Span | undefined;
  /** Of all the calls of these two, only the first reaches the client. */
  reply(line: (id: RequestId) => string): void;
  refuse(error: unknown): void;
}

/** Serves one connection's requests, here or on another node, and takes its answers to the server's own. */
export interface Dispatcher {
  /** Settles once the request is answered. What it throws becomes the reply. */
  dispatch(request: ClientRequest): Promise<void>;
  answer(id: RequestId, answer: ClientAnswer): void;
  close?(): void;
}

export interface ConnectionParts {
  methods: Readonly<Record<string, MethodSchema>>;
  clients: Pick<Clients, "join" | "leave">;
  /** False if somebody else passes the broadcasts on, as a cluster does. */
  hearsBroadcasts: boolean;
  tracing: Tracing | undefined;
  dispatcherFor(connection: Connection): Dispatcher;
}

const MAX_REQUESTS_IN_FLIGHT = 16_384;
const MAX_CHARACTERS_IN_FLIGHT = 256 * 1024 * 1024;

const Message = z.object({
  id: z.union([z.string(), z.number()]),
  method: z.unknown().optional(),
  params: z.unknown().optional(),
  trace: z.object({ traceparent: z.string().nullish(), tracestate: z.string().nullish() }).nullish().catch(null),
  result: z.unknown().optional(),
  error: z
    .object({ message: z.string().catch("") })
    .nullish()
    .catch({ message: "" }),
});

function parsed(line: string): z.output<typeof Message> | undefined {
  try {
    return Message.safeParse(JSON.parse(line), UNCOMPILED).data;
  } catch {
    return undefined;
  }
}

/** A result that is past the limits on JSON counts as an error. */
function answerOf(result: unknown, error: string | undefined): ClientAnswer {
  if (error !== undefined) return { error: error.toWellFormed() };
  try {
    return { result: sanitizeJson(result) };
  } catch (refusal) {
    logIfBug(refusal);
    return { error: messageOf(refusal) };
  }
}

export class Connection implements Client {
  readonly #parts: ConnectionParts;
  readonly #transport: Transport;
  readonly #actor: Actor<typeof connectionMachine>;
  /** The `reply` function of each request that is still to be answered. */
  readonly #unanswered = new Set<ClientRequest["reply"]>();
  readonly #dispatcher: Dispatcher;
  #charactersInFlight = 0;

  constructor(parts: ConnectionParts, transport: Transport) {
    const { clients, hearsBroadcasts } = parts;
    this.#parts = parts;
    this.#transport = transport;
    this.#actor = createActor(connectionMachine, {
      input: { join: () => hearsBroadcasts && clients.join(this), leave: () => clients.leave(this) },
    }).start();
    this.#dispatcher = parts.dispatcherFor(this);
  }

  get isOpen(): boolean {
    return this.#actor.getSnapshot().status === "active";
  }

  get closed(): Promise<unknown> {
    return toPromise(this.#actor);
  }

  get info(): ClientInfo | null {
    return this.#actor.getSnapshot().context.info;
  }

  initialize(info: ClientInfo): void {
    if (this.info) throw invalidRequest("Already initialized");
    this.#actor.send({ type: "initialize", info });
  }

  send(method: string, lines: string): void {
    if (!this.info?.optedOut.has(method)) this.#transport.write(lines);
  }

  declines(method: string): boolean {
    return this.info?.declined.has(method) === true;
  }

  notify(method: string, params: object): void {
    this.send(method, notificationLine(method, params));
  }

  drained(): Promise<void> | undefined {
    return this.#transport.drained();
  }

  /** Never throws. What is not a request or an answer gets no reply, as JSON-RPC has nothing to address one to. */
  receive(line: string): void {
    const message = parsed(line);
    if (!message || !this.isOpen) return;
    const { id, method, result, error } = message;
    if (method !== undefined) void this.#serve(message, line.length);
    else this.#dispatcher.answer(id, answerOf(result, error?.message));
  }

  /** Answers what is still open, so that every request has had its one reply. */
  close(): void {
    for (const reply of this.#unanswered) reply((id) => errorLine(id, shuttingDown()));
    if (this.isOpen) this.#actor.send({ type: "close" });
    this.#dispatcher.close?.();
  }

  async #serve({ id, method, params: given, trace }: z.output<typeof Message>, characters: number): Promise<void> {
    let span: Span | undefined;
    let failure: string | null = null;
    const reply: ClientRequest["reply"] = (line) => {
      if (!this.#unanswered.has(reply)) return;
      this.#transport.write(line(id));
      this.#unanswered.delete(reply);
    };
    const refuse = (error: unknown): void => {
      if (!(error instanceof HeddleError)) logError(`${method} failed`, error);
      failure = HeddleError.from(error).code;
      reply(() => errorLine(id, HeddleError.from(error)));
    };
    this.#unanswered.add(reply);
    this.#charactersInFlight += characters;
    try {
      const params = this.#admit(method, given);
      const name = String(method);
      span = this.#parts.tracing?.continuing(trace).child(name, { "rpc.system": "jsonrpc", "rpc.method": name });
      const message = { method: name, params: given, trace };
      await this.#dispatcher.dispatch({ id, message, params, span, reply, refuse });
    } catch (error) {
      refuse(error);
    } finally {
      this.#charactersInFlight -= characters;
      span?.end(failure);
    }
  }

  /** Refuses a bad request before any work is done for it. Returns its parsed params. */
  #admit(name: unknown, given: unknown): unknown {
    const { methods } = this.#parts;
    if (this.#unanswered.size > MAX_REQUESTS_IN_FLIGHT || this.#charactersInFlight > MAX_CHARACTERS_IN_FLIGHT) {
      throw new HeddleError("overloaded", "Server overloaded; retry later.");
    }
    if (typeof name !== "string") throw invalidRequest("Invalid request: method must be a string");
    const method = Object.hasOwn(methods, name) ? methods[name] : undefined;
    if (!method) throw invalidRequest(`Invalid request: Heddle has no method ${name.slice(0, 200).toWellFormed()}`);
    const { data, error } = method.params.safeParse(sanitizeJson(given), UNCOMPILED);
    if (error) throw invalidRequest(`Invalid request: ${describeIssues(error)}`);
    if (name === "initialize") return data;
    if (!this.info) throw invalidRequest("Not initialized");
    if (this.info.experimentalApi || !method.experimental) return data;
    const fields = given as Record<string, unknown>;
    const used =
      method.experimental === true ? "" : method.experimental.find((field) => (fields[field] ?? false) !== false);
    if (used !== undefined) throw invalidRequest(`${name}${used && `.${used}`} requires experimentalApi capability`);
    return data;
  }
}
