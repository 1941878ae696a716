// Runs a connection's requests on this server, each in the mailbox that its method names.
import type { ClientRequest, Connection, Dispatcher } from "../../actors/clients/connection.ts";
import type { ClientAnswer } from "../../actors/session/contract.ts";
import type { ThreadAccess } from "../../actors/thread/contract.ts";
import { type RequestId, resultLine } from "../protocol/wire.ts";
import type { Method, MethodTable, Services, ThreadContext } from "./method.ts";

export interface DispatcherParts {
  methods: MethodTable;
  services: Services;
  /** Makes a shutdown wait for the work, or refuses it if one has begun. */
  track(work: () => Promise<void>): Promise<void>;
}

/** The work that a handler has put off until its reply. */
interface Deferrals {
  afterReply: (() => void)[];
  finally: (() => void)[];
}

export class LocalDispatcher implements Dispatcher {
  readonly #parts: DispatcherParts;
  readonly #connection: Connection;

  constructor(parts: DispatcherParts, connection: Connection) {
    this.#parts = parts;
    this.#connection = connection;
  }

  dispatch(request: ClientRequest): Promise<void> {
    const { methods, services, track } = this.#parts;
    const method = methods[request.message.method] as Method;
    const threadId = method.mailbox?.(request.params, services);
    return track(() => (threadId === undefined ? this.#run(method, request) : this.#runIn(threadId, method, request)));
  }

  answer(id: RequestId, answer: ClientAnswer): void {
    this.#parts.services.clients.requests.answer(this.#connection, id, answer);
  }

  async #runIn(threadId: string, method: Method, request: ClientRequest): Promise<void> {
    const { threads } = this.#parts.services;
    const located = await threads.enqueue(threadId, async (target) => {
      const id = method.locate
        ? await method.locate(request.params, this.#contextOf(request, target).context)
        : threadId;
      if (id === threadId) await this.#run(method, request, target);
      return id;
    });
    if (located !== threadId) await threads.enqueue(located, (target) => this.#run(method, request, target));
  }

  /** The reply is sent from inside the mailbox, so it comes before all that the thread's next request causes. */
  async #run(method: Method, request: ClientRequest, target?: ThreadAccess): Promise<void> {
    const { context, deferrals } = this.#contextOf(request, target);
    try {
      const result = await method.handle(request.params, context);
      request.reply((id) => resultLine(id, result));
      for (const work of deferrals.afterReply) work();
    } catch (error) {
      request.refuse(error);
    } finally {
      for (const work of deferrals.finally) work();
    }
  }

  #contextOf({ id, span }: ClientRequest, target?: ThreadAccess): { context: ThreadContext; deferrals: Deferrals } {
    const deferrals: Deferrals = { afterReply: [], finally: [] };
    const context: ThreadContext = {
      ...this.#parts.services,
      connection: this.#connection,
      requestId: id,
      span,
      // The types give `target` only to the handlers that have a mailbox.
      target: target as ThreadAccess,
      afterReply: (work) => deferrals.afterReply.push(work),
      finally: (work) => deferrals.finally.push(work),
    };
    return { context, deferrals };
  }
}
