// What nodes tell and ask each other. Each knows only the threads that it has loaded, so a question goes to all.
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { inspectorOf } from "../../actors/inspection/inspector.ts";
import { timelinesOf } from "../../actors/inspection/timelines.ts";
import { treeIdOf } from "../protocol/thread.ts";
import { viewOf } from "../server/thread-views.ts";
import { deferred } from "../support/deferred.ts";
import { logError } from "../support/log.ts";
import { Bus } from "./bus.ts";
import type { ClusterNode } from "./node.ts";
import { identityOf } from "./workspaces.ts";

export const NODE_NAME = `${hostname()}:${process.pid}`;

/** A node that takes longer is left out of the answer. */
const ANSWER_TIMEOUT_MS = 3000;

export interface Broadcast {
  method: string;
  line: string;
  /** The clients that have it already. */
  told: string[];
}

/** Each node numbers its own sessions. */
const withNodeInId = <Session extends { id: string }>(session: Session): Session => ({
  ...session,
  id: `${NODE_NAME}/${session.id}`,
});

const answersOf = (node: ClusterNode) => ({
  broadcast: (broadcast: Broadcast) => node.broadcasts.deliver(broadcast),
  treeOf(threadId: string) {
    const thread = node.manager.get(threadId);
    return thread ? treeIdOf(thread.record) : null;
  },
  statuses: (threadIds: string[]) =>
    threadIds.flatMap((id) => {
      const thread = node.manager.get(id);
      if (!thread) return [];
      const { status, canAcceptDirectInput } = viewOf(node.manager, thread.record);
      return [[id, { status, canAcceptDirectInput }] as const];
    }),
  loaded: ({ after, limit }: { after: string; limit: number | null }) =>
    [...node.manager.threads.keys()]
      .filter((id) => id > after && node.manager.get(id))
      .sort()
      .slice(0, limit ?? undefined),
  async fleet(cursors: Record<string, string>) {
    const { fleet, ...update } = await inspectorOf(node.manager).watch(cursors[node.owner] ?? null);
    return { ...update, fleet: { ...fleet, failures: fleet.failures.map(withNodeInId) } };
  },
  timelines: async (threadId: string) => (await timelinesOf(node.manager, threadId)).map(withNodeInId),
  folder: async (path: string) => ({ node: NODE_NAME, identity: await identityOf(path) }),
  reloadMcp: (_: null) => node.manager.mcp.reload().then(() => null),
});

type Answers = ReturnType<typeof answersOf>;
type Topic = keyof Answers;
type Given<Name extends Topic> = Parameters<Answers[Name]>[0];
type Answer<Name extends Topic> = Awaited<ReturnType<Answers[Name]>>;

export type PeerMessage =
  { topic: Topic; given: unknown; from?: string; id?: number } | { answer: unknown; from: string; id: number };

export class Peers {
  readonly bus: Bus<PeerMessage>;
  readonly #self: string;
  readonly #answers: Answers;
  readonly #waiting = new Map<number, (from: string, answer: unknown) => void>();
  #nextId = 0;

  constructor(node: ClusterNode, url: string) {
    this.#self = node.owner;
    this.#answers = answersOf(node);
    this.bus = new Bus<PeerMessage>(url, node.owner, {
      hear: (message) => void this.#hear(message),
      catchUp: () => node.stopLostTrees(),
    });
  }

  /** Tells the other nodes. */
  tell<Name extends Topic>(topic: Name, given: Given<Name>): void {
    this.bus.send({ topic, given });
  }

  /** The answer of each node, this one included. That of a node which is there but silent is undefined. */
  async ask<Name extends Topic>(topic: Name, given: Given<Name>): Promise<Map<string, Answer<Name> | undefined>> {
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
      // Those that are counted are listening already, so they hear the question.
      const others = this.bus.others();
      this.bus.send({ topic, given, from: this.#self, id });
      const own = await this.#answer(topic, given);
      nodes = [this.#self, ...(await others)];
      note(this.#self, own);
      await Promise.race([complete.promise, sleep(ANSWER_TIMEOUT_MS, null, deadline)]);
      return new Map(nodes.map((node) => [node, answers.get(node) as Answer<Name> | undefined]));
    } finally {
      deadline.abort();
      this.#waiting.delete(id);
    }
  }

  async gather<Name extends Topic>(topic: Name, given: Given<Name>): Promise<Answer<Name>[]> {
    return [...(await this.ask(topic, given)).values()].filter(
      (answer): answer is Answer<Name> => answer !== undefined,
    );
  }

  async #answer(topic: Topic, given: unknown): Promise<unknown> {
    return this.#answers[topic](given as never);
  }

  async #hear(message: PeerMessage): Promise<void> {
    if (!("topic" in message)) return this.#waiting.get(message.id)?.(message.from, message.answer);
    const { topic, given, from, id } = message;
    const answer = await this.#answer(topic, given).catch((error: unknown) => logError(`Answering ${topic}`, error));
    if (id !== undefined) this.bus.send({ answer, from: this.#self, id }, from);
  }
}
