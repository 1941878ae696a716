// One client's connection. It parses each message, runs the method, and is the only place that replies.

import { type Actor, createActor } from "xstate";
import * as z from "zod";
import { connectionMachine, type Greeting } from "../machines/connection.ts";
import { describeIssues, HeddleError, invalidRequest, shuttingDown } from "../src/protocol/errors.ts";
import { tamed } from "../src/protocol/json-limits.ts";
import { UNCOMPILED } from "../src/protocol/parsing.ts";
import { errorLine, notificationLine, type RequestId, resultLine } from "../src/protocol/wire.ts";
import { logError } from "../src/support/log.ts";
import type { Span } from "../src/tracing/span.ts";
import type { Client } from "./manager/clients.ts";
import type { Manager } from "./manager/manager.ts";
import type { ClientAnswer } from "./session/contract.ts";

/** The way out to a client. */
export interface Transport {
  /** Whole lines. */
  write(lines: string): void;
  /** Pending while the client is behind. A transport that drops a slow client instead never has to wait. */
  drained(): Promise<void> | undefined;
}

export interface Call {
  readonly connection: Connection;
  readonly requestId: RequestId;
  readonly span: Span | undefined;
  /** Runs after a successful reply, and before the thread's next request. */
  afterReply(work: () => void): void;
  /** Runs after the reply, successful or not. */
  finally(work: () => void): void;
}

export interface Method<Params = unknown, Result = unknown, Context = never> {
  params: z.ZodType<Params>;
  /** The whole method, or these fields of it, need the `experimentalApi` capability. */
  experimental?: true | readonly string[];
  /** The thread in whose queue it runs. By default that is `params.threadId`. */
  queue?(params: Params, context: Context): string | null;
  handle(params: Params, context: Context & Call): Result | Promise<Result>;
}

/** A request that has been admitted. */
export interface Routed {
  /** As the client sent it. */
  message: { method: string; params: unknown; trace?: unknown };
  /** As the method's schema reads them. */
  params: unknown;
  /** The thread in whose queue it runs. */
  queue: string | null | undefined;
  reply(line: (id: RequestId) => string): void;
  serveHere(): Promise<void>;
}

/** Has a connection's requests served by other servers. It then takes the client's answers too. */
export interface Router {
  /** Settles once the request is answered. What it throws becomes the reply. */
  route(request: Routed): Promise<void>;
  answer(id: RequestId, answer: ClientAnswer): void;
  close(): void;
}

export interface Service<Context> {
  router?(connection: Connection): Router;
  /** Its connections are passed broadcasts by somebody else, not by the manager. */
  relaysBroadcasts?: boolean;
  manager: Manager;
  context: Context;
  methods: Readonly<Record<string, Method<unknown, unknown, Context>>>;
}

type AnyMethod = Method<unknown, unknown, object>;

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

export class Connection implements Client {
  readonly #service: Service<object>;
  readonly #transport: Transport;
  readonly #actor: Actor<typeof connectionMachine>;
  /** One function for each request that is still to be answered. */
  readonly #unanswered = new Set<(line: (id: RequestId) => string) => boolean>();
  readonly #router: Router | undefined;
  #charactersInFlight = 0;

  constructor(service: Service<object>, transport: Transport) {
    const { clients } = service.manager;
    this.#service = service;
    this.#transport = transport;
    this.#actor = createActor(connectionMachine, {
      input: { join: () => clients.join(this, !service.relaysBroadcasts), leave: () => clients.leave(this) },
    }).start();
    this.#router = service.router?.(this);
  }

  get greeting(): Greeting | null {
    return this.#actor.getSnapshot().context.greeting;
  }

  greet(greeting: Greeting): void {
    if (this.greeting) throw invalidRequest("Already initialized");
    this.#actor.send({ type: "initialize", greeting });
  }

  send(method: string, lines: string): void {
    if (!this.greeting?.optedOut.has(method)) this.#transport.write(lines);
  }

  declines(method: string): boolean {
    return this.greeting?.declined.has(method) === true;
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
    if (!message || this.#actor.getSnapshot().status !== "active") return;
    const { id, method, result, error } = message;
    if (method !== undefined) void this.#serve(message, line.length);
    else this.#takeAnswer(id, result, error?.message);
  }

  /** Answers what is still open, so that every request has had its one reply. */
  close(): void {
    for (const reply of this.#unanswered) reply((id) => errorLine(id, shuttingDown()));
    if (this.#actor.getSnapshot().status === "active") this.#actor.send({ type: "close" });
    this.#router?.close();
  }

  #takeAnswer(id: RequestId, result: unknown, error: string | undefined): void {
    const pass = (answer: ClientAnswer): void =>
      this.#router ? this.#router.answer(id, answer) : this.#service.manager.clients.answer(this, id, answer);
    try {
      pass(error === undefined ? { result: tamed(result) } : { error: error.toWellFormed() });
    } catch (refusal) {
      pass({ error: HeddleError.from(refusal).message });
    }
  }

  async #serve(
    { id, method: name, params: given, trace }: z.output<typeof Message>,
    characters: number,
  ): Promise<void> {
    const { manager, context } = this.#service;
    let span: Span | undefined;
    let failure: string | null = null;
    const reply = (line: (id: RequestId) => string): boolean => {
      if (!this.#unanswered.has(reply)) return false;
      this.#transport.write(line(id));
      return this.#unanswered.delete(reply);
    };
    const refuse = (error: unknown): void => {
      if (!(error instanceof HeddleError)) logError(`${name} failed`, error);
      failure = HeddleError.from(error).code;
      reply(() => errorLine(id, HeddleError.from(error)));
    };
    this.#unanswered.add(reply);
    this.#charactersInFlight += characters;
    try {
      const [method, params] = this.#admit(name, given);
      span = manager.tracing
        ?.continuing(trace)
        .child(String(name), { "rpc.system": "jsonrpc", "rpc.method": String(name) });
      const run = (): Promise<void> =>
        this.#run(method, params, id, span, (result) => reply(() => resultLine(id, result)), refuse);
      const threadId = method.queue
        ? method.queue(params, context)
        : (params as { threadId?: string } | null)?.threadId;
      const serveHere = (): Promise<void> => manager.track(() => (threadId ? manager.queue.run(threadId, run) : run()));
      await (this.#router?.route({
        message: { method: String(name), params: given, trace },
        params,
        queue: threadId,
        reply,
        serveHere,
      }) ?? serveHere());
    } catch (error) {
      refuse(error);
    } finally {
      this.#charactersInFlight -= characters;
      span?.end(failure);
    }
  }

  async #run(
    method: AnyMethod,
    params: unknown,
    requestId: RequestId,
    span: Span | undefined,
    reply: (result: unknown) => void,
    refuse: (error: unknown) => void,
  ): Promise<void> {
    const [afterwards, cleanups]: [(() => void)[], (() => void)[]] = [[], []];
    const call: Call = {
      connection: this,
      requestId,
      span,
      afterReply: (work) => afterwards.push(work),
      finally: (work) => cleanups.push(work),
    };
    try {
      reply(await method.handle(params, { ...this.#service.context, ...call }));
      for (const work of afterwards) work();
    } catch (error) {
      refuse(error);
    } finally {
      for (const work of cleanups) work();
    }
  }

  /** Refuses a bad request before any work is done for it. */
  #admit(name: unknown, given: unknown): [AnyMethod, unknown] {
    const { methods } = this.#service;
    if (this.#unanswered.size > MAX_REQUESTS_IN_FLIGHT || this.#charactersInFlight > MAX_CHARACTERS_IN_FLIGHT) {
      throw new HeddleError("overloaded", "Server overloaded; retry later.");
    }
    if (typeof name !== "string") throw invalidRequest("Invalid request: method must be a string");
    const method = Object.hasOwn(methods, name) ? methods[name] : undefined;
    if (!method) throw invalidRequest(`Invalid request: Heddle has no method ${name.slice(0, 200).toWellFormed()}`);
    const { data, error } = method.params.safeParse(tamed(given), UNCOMPILED);
    if (error) throw invalidRequest(`Invalid request: ${describeIssues(error)}`);
    if (name === "initialize") return [method, data];
    if (!this.greeting) throw invalidRequest("Not initialized");
    if (this.greeting.experimentalApi || !method.experimental) return [method, data];
    const fields = given as Record<string, unknown>;
    const used =
      method.experimental === true ? "" : method.experimental.find((field) => (fields[field] ?? false) !== false);
    if (used !== undefined) throw invalidRequest(`${name}${used && `.${used}`} requires experimentalApi capability`);
    return [method, data];
  }
}
