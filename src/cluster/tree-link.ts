// The client's end of a link to a tree's owner. It keeps what is needed to go on with another.

import { createActor } from "xstate";
import type { ClientRequest, Connection } from "../../actors/clients/connection.ts";
import { ANY_REQUEST } from "../../actors/clients/open-requests.ts";
import type { ClientAnswer } from "../../actors/session/contract.ts";
import { PATIENCE_MS, type TreeLinkEffects, treeLinkMachine } from "../../machines/tree-link.ts";
import { HeddleError, messageOf } from "../protocol/errors.ts";
import { jsonLine } from "../protocol/json-lines.ts";
import { type RequestId, requestLine } from "../protocol/wire.ts";
import { type Deferred, deferred } from "../support/deferred.ts";
import type { Engine } from "./engine.ts";
import { ADDRESSED, type Hello, Pipe, SUBSCRIPTIONS, Subscriptions } from "./pipe.ts";

export interface LinkParts {
  treeId: string;
  clientId: string;
  connection: Connection;
  engine: Pick<Engine, "dial">;
  /** Each owner numbers its own requests, so the client is given other ids. */
  newRequestId(): number;
  forget(): void;
}

interface Call {
  request: ClientRequest;
  answered: Deferred;
  wasSent: boolean;
}

const CREDIT_BATCH = 128 * 1024;
const METHOD_AT = '{"method":"'.length;
/** The link needs these even if the client has opted out of them. */
const FOLLOWED = new Set(["turn/started", "turn/completed", "serverRequest/resolved"]);

export class TreeLink implements TreeLinkEffects {
  readonly #parts: LinkParts;
  readonly #actor = createActor(treeLinkMachine, { input: this });
  readonly #calls = new Map<string, Call>();
  /** The owner's open requests, by the id that the client knows. */
  readonly #asked = new Map<RequestId, { id: RequestId; method: string; threadId: string }>();
  #subscriptions: Subscriptions = { watching: [], openTurns: {} };
  #pipe: Pipe | undefined;
  #uncredited = 0;
  #lastFailure = "the engine gave no answer";

  constructor(parts: LinkParts) {
    this.#parts = parts;
    this.#actor.start();
  }

  /** Resolves once the client has its reply. `id` must be unique in the cluster. */
  call(id: string, request: ClientRequest): Promise<void> {
    const call = { request, answered: deferred(), wasSent: false };
    this.#calls.set(id, call);
    if (this.#actor.getSnapshot().matches("Up")) this.#send(id, call);
    return call.answered.promise;
  }

  /** Returns false if the request is not this link's. */
  answer(id: RequestId, answer: ClientAnswer): boolean {
    const asked = this.#asked.get(id);
    if (!asked) return false;
    this.#pipe?.send({ id: asked.id, ...("error" in answer ? { error: { message: answer.error } } : answer) });
    if (asked.method === "item/tool/call") this.#asked.delete(id);
    return true;
  }

  close(): void {
    this.#actor.send({ type: "close" });
  }

  async dial(signal: AbortSignal): Promise<void> {
    const { connection, engine, treeId } = this.#parts;
    await connection.drained();
    const socket = await engine.dial(treeId).catch((error: unknown) => {
      this.#lastFailure = messageOf(error);
      throw error;
    });
    // The engine accepts a socket before it has found an owner, whose first line is the sign that it has.
    const welcomed = deferred();
    let onLine = (_line: string): void => {
      onLine = (line) => this.#hear(line);
      this.#pipe = pipe;
      welcomed.resolve();
    };
    const pipe: Pipe = new Pipe(
      socket,
      (line) => onLine(line),
      (why) => {
        this.#lastFailure = why;
        this.#actor.send({ type: "lost" });
      },
    );
    if (signal.aborted) return pipe.close();
    signal.addEventListener("abort", () => pipe.close());
    await welcomed.promise;
  }

  sendHello(): void {
    const { clientId, connection } = this.#parts;
    const { name = "", experimentalApi = false, optedOut = [], declined = [] } = connection.info ?? {};
    this.#uncredited = 0;
    this.#pipe?.send({
      ...this.#subscriptions,
      clientId,
      name,
      experimentalApi,
      optedOut: [...optedOut].filter((method) => !FOLLOWED.has(method)),
      declined: [...declined],
      inDoubt: [...this.#calls].flatMap(([id, { wasSent }]) => (wasSent ? [id] : [])),
    } satisfies Hello);
    for (const [id, call] of this.#calls) this.#send(id, call);
  }

  /** An owner that still needs an answer asks again. */
  hangUp(): void {
    this.#pipe?.close();
    this.#pipe = undefined;
    for (const [requestId, { method, threadId }] of this.#asked)
      if (method !== "item/tool/call") this.#parts.connection.notify("serverRequest/resolved", { threadId, requestId });
    this.#asked.clear();
  }

  isNeeded(): boolean {
    return this.#calls.size > 0 || this.#subscriptions.watching.length > 0;
  }

  failCalls(): void {
    for (const { answered, wasSent } of this.#calls.values()) {
      const message =
        `No node took thread ${this.#parts.treeId} within ${PATIENCE_MS / 1000} s: ${this.#lastFailure}. ` +
        `The request ${wasSent ? "may have run" : "did not run"}. Check the engine and PostgreSQL.`;
      answered.reject(new HeddleError("worker_lost", message));
    }
    this.#calls.clear();
  }

  forget(): void {
    this.#parts.forget();
  }

  #send(id: string, call: Call): void {
    call.wasSent = true;
    this.#pipe?.send({ id, ...call.request.message });
  }

  #hear(line: string): void {
    if (line.startsWith(SUBSCRIPTIONS)) {
      this.#subscriptions = Subscriptions.parse(JSON.parse(line));
      this.#actor.send({ type: "used" });
      return;
    }
    if (line.startsWith(ADDRESSED)) this.#hearAddressed(JSON.parse(line));
    else this.#hearNotification(line.slice(METHOD_AT, line.indexOf('"', METHOD_AT)), line);
    this.#uncredited += line.length + 1;
    if (this.#uncredited < CREDIT_BATCH) return;
    const [pipe, credit] = [this.#pipe, this.#uncredited];
    this.#uncredited = 0;
    void Promise.resolve(this.#parts.connection.drained()).then(() => pipe?.send({ credit }));
  }

  #hearAddressed({ id, ...message }: Addressed): void {
    const { method, params, result } = message;
    if (method && params) {
      const shownId = this.#parts.newRequestId();
      this.#asked.set(shownId, { id, method, threadId: params.threadId });
      this.#parts.connection.send(ANY_REQUEST, requestLine(shownId, method, params));
      return;
    }
    const call = this.#calls.get(String(id));
    if (!call) return;
    this.#calls.delete(String(id));
    // The owner may die between this reply and `turn/started`.
    if (result?.turn?.status === "inProgress")
      this.#subscriptions.openTurns[result.turn.id] = (call.request.params as { threadId: string }).threadId;
    call.request.reply((ownId) => jsonLine({ id: ownId, ...message }));
    call.answered.resolve();
    if (!this.isNeeded()) this.#actor.send({ type: "used" });
  }

  #hearNotification(method: string, line: string): void {
    const { connection } = this.#parts;
    const params = FOLLOWED.has(method) ? JSON.parse(line).params : undefined;
    if (method === "turn/started") this.#subscriptions.openTurns[params.turn.id] = params.threadId;
    if (method === "turn/completed") delete this.#subscriptions.openTurns[params.turn.id];
    if (method === "serverRequest/resolved") {
      const [requestId] = [...this.#asked].find(([, { id }]) => id === params.requestId) ?? [];
      if (requestId !== undefined && this.#asked.delete(requestId)) connection.notify(method, { ...params, requestId });
    } else connection.send(method, `${line}\n`);
  }
}

interface Addressed {
  id: RequestId;
  method?: string;
  params?: { threadId: string };
  result?: { turn?: { id: string; status: string } } | null;
}
