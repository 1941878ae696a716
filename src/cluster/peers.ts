// What nodes tell and ask each other. Each knows only the threads that it has loaded, so a question goes to all.
import { setTimeout as sleep } from "node:timers/promises";
import { deferred } from "../support/deferred.ts";
import { logError } from "../support/log.ts";
import { Bus } from "./bus.ts";

/** A node that takes longer is left out of the answer. */
const ANSWER_TIMEOUT_MS = 3000;

/** By topic, how a node answers. */
type Topics = Record<string, (given: never) => unknown>;
type Given<Respond extends Topics[string]> = Parameters<Respond>[0];
type Answer<Respond extends Topics[string]> = Awaited<ReturnType<Respond>>;

export type PeerMessage =
  { topic: string; given: unknown; from?: string; id?: number } | { answer: unknown; from: string; id: number };

export class Peers<Answers extends Topics> {
  readonly bus: Bus<PeerMessage>;
  readonly #self: string;
  readonly #answers: Answers;
  readonly #waiting = new Map<number, (from: string, answer: unknown) => void>();
  #nextId = 0;

  /** `catchUp` runs whenever the bus has connected, and makes up for what was missed while it was not. */
  constructor(url: string, self: string, answers: Answers, catchUp: () => Promise<void>) {
    this.#self = self;
    this.#answers = answers;
    this.bus = new Bus<PeerMessage>(url, self, { hear: (message) => void this.#hear(message), catchUp });
  }

  /** Tells the other nodes. */
  tell<Name extends keyof Answers & string>(topic: Name, given: Given<Answers[Name]>): void {
    this.bus.send({ topic, given });
  }

  /** The answer of each node, this one included. That of a node which is there but silent is undefined. */
  async ask<Name extends keyof Answers & string>(
    topic: Name,
    given: Given<Answers[Name]>,
  ): Promise<Map<string, Answer<Answers[Name]> | undefined>> {
    const id = this.#nextId++;
    const answers = new Map<string, unknown>();
    const complete = deferred();
    let nodes: string[] | undefined;
    const note = (from: string, answer: unknown): void => {
      answers.set(from, answer);
      if (nodes?.every((node) => answers.has(node))) complete.resolve();
    };
    const deadline = new AbortController();
    this.#waiting.set(id, note);
    try {
      // The nodes are listed before the question is sent, so each of them is listening and will hear it.
      const others = this.bus.others();
      this.bus.send({ topic, given, from: this.#self, id });
      const own = await this.#answer(topic, given);
      nodes = [this.#self, ...(await others)];
      note(this.#self, own);
      await Promise.race([complete.promise, sleep(ANSWER_TIMEOUT_MS, null, deadline)]);
      return new Map(nodes.map((node) => [node, answers.get(node) as Answer<Answers[Name]> | undefined]));
    } finally {
      deadline.abort();
      this.#waiting.delete(id);
    }
  }

  async gather<Name extends keyof Answers & string>(
    topic: Name,
    given: Given<Answers[Name]>,
  ): Promise<Answer<Answers[Name]>[]> {
    return [...(await this.ask(topic, given)).values()].filter(
      (answer): answer is Answer<Answers[Name]> => answer !== undefined,
    );
  }

  async #answer(topic: string, given: unknown): Promise<unknown> {
    return this.#answers[topic]?.(given as never);
  }

  async #hear(message: PeerMessage): Promise<void> {
    if (!("topic" in message)) return this.#waiting.get(message.id)?.(message.from, message.answer);
    const { topic, given, from, id } = message;
    const answer = await this.#answer(topic, given).catch((error: unknown) => logError(`Answering ${topic}`, error));
    if (id !== undefined) this.bus.send({ answer, from: this.#self, id }, from);
  }
}
