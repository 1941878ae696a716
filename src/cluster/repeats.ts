// A call that was in flight when its link broke is sent again, and may have run. None of them takes effect twice.
import { LRUCache } from "lru-cache";
import { ensureLoaded } from "../../actors/agents/post.ts";
import type { Method } from "../../actors/connection.ts";
import type { Manager } from "../../actors/manager/manager.ts";
import { HeddleError } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import { parseText } from "../protocol/json-text.ts";
import { configView } from "../protocol/settings-view.ts";
import type { Context, Services } from "../server/method.ts";
import { type MethodName, methods } from "../server/methods.ts";
import { allTurns, attach, viewOf } from "../server/thread-views.ts";
import { logError } from "../support/log.ts";
import type { ClusterNode } from "./node.ts";
import type { Hello } from "./pipe.ts";
import { storedTurn } from "./rejoin.ts";

export interface Visit {
  node: ClusterNode;
  treeId: string;
  hello: Hello;
}

interface Params {
  threadId: string;
  excludeTurns?: boolean | null;
}

interface Attempt extends Visit {
  callId: string;
  isRepeat: boolean;
  params: Params;
  context: Context;
  run(): Promise<unknown>;
}

type Guard = (attempt: Attempt) => Promise<unknown>;

/** Running it twice does no more than running it once. */
const harmless: Guard = ({ run }) => run();

/** The thread that it makes has the call's id. */
const makesThread: Guard = async ({ callId, isRepeat, params, context, run }) => {
  const { manager } = context;
  if (!isRepeat || !(manager.get(callId) ?? (await manager.store.read(callId)))) return run();
  const { thread } = await ensureLoaded(manager, callId);
  attach(context, thread);
  const { record } = thread;
  const turns = record.forkedFromId && !record.ephemeral && !params.excludeTurns ? await allTurns(context, record) : [];
  return { thread: viewOf(manager, record, turns), ...configView(thread.config) };
};

/** A message that waits for the model is not in the history, until its turn ends or its owner is lost. */
const recentMessages = new LRUCache<string, string>({ max: 16_384 });

async function turnIdOfMessage({ store }: Manager, threadId: string, messageId: string): Promise<string | undefined> {
  const known = recentMessages.get(messageId);
  if (known || !(await store.read(threadId))) return known;
  for (let cursor: string | null | undefined; cursor !== null; ) {
    const page = parseText(await store.items(threadId, { cursor, sortDirection: "desc", limit: 100 }));
    const found = page.data.find(({ item }) => item.id === messageId);
    if (found) return found.turnId;
    cursor = page.nextCursor;
  }
  return undefined;
}

/** The message that it sends has the call's id. */
const sendsMessage =
  (replyWith: (turn: Turn) => object): Guard =>
  async ({ callId, isRepeat, params: { threadId }, context, hello, run }) => {
    const { manager, connection } = context;
    const turnId = isRepeat ? await turnIdOfMessage(manager, threadId, callId) : undefined;
    if (turnId === undefined) {
      const reply = (await run()) as { turn?: Turn; turnId?: string };
      recentMessages.set(callId, reply.turn?.id ?? reply.turnId);
      return reply;
    }
    const turn = await storedTurn(manager, threadId, turnId);
    if (turn.status !== "inProgress" && !Object.hasOwn(hello.openTurns, turnId))
      context.afterReply(() => connection.notify("turn/completed", { threadId, turn }));
    return replyWith(turn);
  };

/** It is put on record before it runs, and its reply afterwards. A repeat that finds no reply is refused. */
const recorded: Guard = async ({ node, treeId, callId, isRepeat, params, context, run }) => {
  const { database } = node;
  const earlier = isRepeat
    ? await database.read(
        (sql) => sql.get<{ reply: string | null }>("SELECT reply FROM receipts WHERE id = ?", callId),
        treeId,
      )
    : undefined;
  if (earlier?.reply) return JSON.parse(earlier.reply);
  if (earlier) {
    const message =
      "The link to the thread's node broke while this request ran. Check its effect before you repeat it.";
    throw new HeddleError("worker_lost", message);
  }
  await database.write((sql) => sql.run("INSERT INTO receipts (id) VALUES (?)", callId), treeId);
  const reply = await run();
  if (context.manager.get(params.threadId)?.record.ephemeral) return reply;
  // Waiting for this would let the call's notifications overtake its reply.
  database
    .write((sql) => sql.run("UPDATE receipts SET reply = ? WHERE id = ?", JSON.stringify(reply), callId), treeId)
    .catch((error: unknown) => logError("Recording a reply", error));
  return reply;
};

const GUARDS: Partial<Record<MethodName, Guard>> = {
  "thread/start": makesThread,
  "thread/fork": makesThread,
  "thread/resume": makesThread,
  "turn/start": sendsMessage((turn) => ({ turn })),
  "turn/steer": sendsMessage(({ id }) => ({ turnId: id })),
  "turn/interrupt": harmless,
  "thread/read": harmless,
  "thread/turns/list": harmless,
  "thread/items/list": harmless,
  "thread/name/set": harmless,
  "thread/metadata/update": harmless,
  "thread/unsubscribe": harmless,
  "mcpServerStatus/list": harmless,
  "heddle/thread/export": harmless,
  "heddle/tree/read": harmless,
  "heddle/tree/interrupt": harmless,
  "heddle/tree/continue": harmless,
  "heddle/tree/release": harmless,
  "heddle/inspect/attach": harmless,
};

type AnyMethod = Method<unknown, unknown, Services>;

function repeatable(name: string, method: AnyMethod): AnyMethod {
  const guard = GUARDS[name as MethodName] ?? recorded;
  const handle: AnyMethod["handle"] = (params, context) => {
    const { visit } = context as Context & { visit: Visit };
    const callId = String(context.requestId);
    const run = async (): Promise<unknown> => method.handle(params, { ...context, reservedId: callId });
    const isRepeat = visit.hello.inDoubt.includes(callId);
    return guard({ ...visit, callId, isRepeat, params: params as Params, context, run });
  };
  // A repeat waits in the same queue as its first attempt, which may still be running.
  const queue =
    name === "thread/start"
      ? (_: unknown, context: object) => (context as { visit: Visit }).visit.treeId
      : method.queue;
  return { ...method, queue, handle };
}

/** The method table of a link. Each request's id is a UUID that its repeats share. */
export const repeatableMethods: Record<string, AnyMethod> = Object.fromEntries(
  Object.entries(methods).map(([name, method]) => [name, repeatable(name, method as AnyMethod)]),
);
