// Calls between two threads. Whatever one side says in a turn of its event loop crosses as one comlink message, because
// a message costs as much as dozens of frames. Unlike bare comlink, errors keep their codes and no call hangs for ever.
import { MessagePort } from "node:worker_threads";
import { expose, transfer, wrap } from "comlink";
import nodeEndpoint from "comlink/dist/esm/node-adapter.mjs";
import { type ErrorCode, HeddleError } from "../src/protocol/errors.ts";
import { logError } from "../src/support/log.ts";
import type { Methods, Remote } from "../src/support/remote.ts";

/** Flat, since cloning pays for each object and each field name. */
type Question = [id: number | null, method: string, ...args: unknown[]];
type Answer = { id: number; value: unknown } | { id: number; code: ErrorCode; message: string };
type Batch = [answers: Answer[], questions: Question[]];
type Reply = (batch: Batch | null) => void;
type Exchange = (batch: Batch) => Promise<Batch | null>;

const MAX_OPEN_CALLS = 64;
/** With a thousand sockets ready, Node reads on for up to a second before a turn of its loop ends. */
const MAX_BATCH = 128;

export class Link<Other> implements Remote<Other> {
  readonly #port: MessagePort;
  readonly #local: Methods;
  /** Null once closed, since comlink keeps a link alive for as long as its proxy is. */
  #send: Exchange | null;
  readonly #openCalls: Reply[] = [];
  readonly #waiting = new Map<number, { resolve(value: never): void; reject(error: Error): void }>();
  #answers: Answer[] = [];
  #questions: Question[] = [];
  #ports: MessagePort[] = [];
  #nextId = 0;
  #closedBy: HeddleError | undefined;

  constructor(port: MessagePort, local: object) {
    const endpoint = nodeEndpoint(port);
    this.#port = port;
    this.#local = local as Methods;
    this.#send = wrap<Exchange>(endpoint);
    expose((batch: Batch) => this.#takeCall(batch), endpoint);
  }

  get closed(): boolean {
    return this.#closedBy !== undefined;
  }

  readonly call: Remote<Other>["call"] = (method, ...args) => {
    if (this.#closedBy) return Promise.reject(this.#closedBy);
    const id = this.#nextId++;
    this.#ask([id, method, ...args]);
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  };

  readonly cast: Remote<Other>["cast"] = (method, ...args) => {
    if (!this.#closedBy) this.#ask([null, method, ...args]);
  };

  close(reason: HeddleError): void {
    this.#closedBy ??= reason;
    this.#send = null;
    this.#port.close();
    for (const { reject } of this.#waiting.values()) reject(reason);
    this.#waiting.clear();
  }

  #ask(question: Question): void {
    this.#flushSoon();
    this.#carry(question[2]);
    if (this.#questions.push(question) >= MAX_BATCH) this.#flush([]);
  }

  #answer(answer: Answer): void {
    this.#flushSoon();
    if ("value" in answer) this.#carry(answer.value);
    this.#answers.push(answer);
  }

  /** A port may cross as a result or as a first argument. */
  #carry(value: unknown): void {
    if (value instanceof MessagePort) this.#ports.push(value);
  }

  #flushSoon(): void {
    if (this.#answers.length + this.#questions.length === 0) setImmediate(() => this.#flush(this.#openCalls));
  }

  /**
   * A batch that rides on the reply to an open call leaves some microtasks later, and a new call leaves at once. So
   * only the last batch of a turn of the loop may ride, or the next would overtake it.
   */
  #flush(rides: Reply[]): void {
    if (this.#answers.length + this.#questions.length === 0) return;
    const [batch, ports]: [Batch, MessagePort[]] = [[this.#answers, this.#questions], this.#ports];
    this.#answers = [];
    this.#questions = [];
    this.#ports = [];
    if (!this.#send) return;
    if (ports.length) transfer(batch, ports as never[]);
    const reply = rides.shift();
    if (reply) return void reply(batch);
    this.#send(batch).then(
      (back) => back && this.#receive(back),
      (error: unknown) => this.#break(error),
    );
    // It has been cloned, and comlink would hold on to it until the reply, which may be kept back for long.
    batch.splice(0);
  }

  /** Frames were lost, so neither side can trust its picture of the other. */
  #break(error: unknown): void {
    logError("A link between threads broke", error);
    this.close(HeddleError.from(error));
  }

  /** Every comlink call needs a reply, so the reply is kept back to carry this side's next batch. */
  #takeCall(batch: Batch): Promise<Batch | null> {
    if (this.#openCalls.length >= MAX_OPEN_CALLS) for (const reply of this.#openCalls.splice(0)) reply(null);
    this.#receive(batch);
    return new Promise((reply) => this.#openCalls.push(reply));
  }

  #receive([answers, questions]: Batch): void {
    for (const answer of answers) {
      const waiter = this.#waiting.get(answer.id);
      this.#waiting.delete(answer.id);
      if ("value" in answer) waiter?.resolve(answer.value as never);
      else waiter?.reject(new HeddleError(answer.code, answer.message));
    }
    if (questions.length === 0) return;
    // Callers act on their answers first, so that a reply reaches a client before the events that follow from it.
    // A tick that a microtask asks for runs once all microtasks have, and before the next message.
    void Promise.resolve().then(() =>
      process.nextTick(() => {
        for (const question of questions) if (!this.#closedBy) void this.#serve(question);
      }),
    );
  }

  async #serve([id, method, ...args]: Question): Promise<void> {
    try {
      const value = (this.#local[method] as Methods[string]).apply(this.#local, args);
      if (id !== null) this.#answer({ id, value: await value });
      else if (value instanceof Promise) await value;
    } catch (thrown) {
      const { code, message } = HeddleError.from(thrown);
      if (id === null) logError(`${method} failed`, thrown);
      else this.#answer({ id, code, message });
    }
  }
}
