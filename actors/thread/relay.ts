// Passes a session's notifications and requests on to clients, and returns credit as they take them.
// Every other event goes to the thread, in the same order.
import { HeddleError } from "../../src/protocol/errors.ts";
import type { RequestId } from "../../src/protocol/wire.ts";
import { type Deferred, deferred } from "../../src/support/deferred.ts";
import type { Remote } from "../../src/support/remote.ts";
import type { Watchable } from "../clients/client.ts";
import type { OpenRequests } from "../clients/open-requests.ts";
import type { SessionCommands, SessionUpdate, StreamPosition } from "../session/contract.ts";

export interface RelayTarget extends Watchable {
  onUpdate(event: SessionUpdate): void;
}

/** Credit is returned in batches, so that a short turn causes none. This must stay below the session's window. */
const CREDIT_BATCH = 48 * 1024;

export class Relay {
  /** Whether the session's last event has been passed on. */
  isDone = false;
  readonly #thread: RelayTarget;
  readonly #session: Remote<SessionCommands>;
  readonly #requests: OpenRequests;
  /** The id that clients know, for each of the session's open requests. */
  #requestIds: Map<number, RequestId> | undefined;
  #uncredited = 0;
  #pausing: Deferred<StreamPosition> | null = null;
  /** Not null while paused. */
  #held: SessionUpdate[] | null = null;

  constructor(thread: RelayTarget, session: Remote<SessionCommands>, requests: OpenRequests) {
    this.#thread = thread;
    this.#session = session;
    this.#requests = requests;
  }

  /** A client that is shown the log up to the returned position, and then the events, sees no gap and no repeat. */
  pause(): Promise<StreamPosition> {
    this.#pausing = deferred();
    this.#session.cast("reportPosition");
    if (this.isDone) this.#failPause();
    return this.#pausing.promise;
  }

  resume(): void {
    const held = this.#held ?? [];
    this.#held = null;
    this.#pausing = null;
    for (const event of held) this.pass(event);
  }

  pass(event: SessionUpdate): void {
    if (this.#held) return void this.#held.push(event);
    switch (event.type) {
      case "lines":
        this.#sendLines(event.method, event.text);
        return;
      case "requestOpened":
        this.#ask(event);
        return;
      case "requestClosed":
        this.#withdraw(event.ask);
        return;
      case "position":
        this.#held = [];
        this.#pausing?.resolve(event.position);
        return;
      case "stopped":
        this.isDone = true;
        this.#failPause(event.failure && new HeddleError(event.failure.code, event.failure.message));
        for (const ask of this.#requestIds?.keys() ?? []) this.#withdraw(ask);
    }
    this.#thread.onUpdate(event);
  }

  #failPause(failure?: HeddleError | null): void {
    this.#pausing?.reject(failure ?? new HeddleError("shutting_down", "The thread is closing."));
  }

  #ask({ ask, method, params, pending }: SessionUpdate & { type: "requestOpened" }): void {
    const id = this.#requests.ask(
      this.#thread,
      method,
      params,
      (answer) => this.#session.cast("answer", ask, answer),
      pending,
    );
    this.#requestIds = (this.#requestIds ?? new Map()).set(ask, id);
  }

  #withdraw(ask: number): void {
    const id = this.#requestIds?.get(ask);
    this.#requestIds?.delete(ask);
    if (id !== undefined) this.#requests.withdraw(id);
  }

  #sendLines(method: string, text: string): void {
    const audience = this.#thread.audience();
    for (const client of audience) client.send(method, text);
    this.#uncredited += text.length;
    if (this.#uncredited < CREDIT_BATCH) return;
    const characters = this.#uncredited;
    this.#uncredited = 0;
    void Promise.all(Array.from(audience, (client) => client.drained?.())).then(() =>
      this.#session.cast("credit", characters),
    );
  }
}
