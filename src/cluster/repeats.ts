// A call that was in flight when its link broke is sent again, and may have run. Each method's `repeat` chooses one
// of these ways to keep it from taking effect twice.
import { LRUCache } from "lru-cache";
import type { ThreadAccess } from "../../actors/thread/contract.ts";
import { HeddleError } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import { parseText } from "../protocol/json-text.ts";
import { configView } from "../protocol/settings-view.ts";
import type { Method, MethodTable, Services, ThreadContext } from "../server/method.ts";
import { methods } from "../server/methods.ts";
import type { Repeat } from "../server/routing.ts";
import { allTurns, attach, viewOf } from "../server/thread-views.ts";
import type { PostgresDatabase } from "../store/postgres/postgres-database.ts";
import type { Store } from "../store/store.ts";
import { logError } from "../support/log.ts";
import type { Hello } from "./pipe.ts";
import { storedTurn } from "./rejoin.ts";

/** What the methods of a link are given, besides the usual. */
export interface LinkServices extends Services {
  link: { database: PostgresDatabase; treeId: string; hello: Hello };
}

type LinkContext = ThreadContext & LinkServices;

interface Attempt {
  callId: string;
  isRepeat: boolean;
  params: { threadId: string; excludeTurns?: boolean | null };
  context: LinkContext;
  run(): Promise<unknown>;
}

const isRepeat = ({ link, requestId }: LinkContext): boolean => link.hello.inDoubt.includes(String(requestId));

async function hasMadeThread(context: LinkContext): Promise<boolean> {
  const id = String(context.requestId);
  return isRepeat(context) && Boolean(context.threads.get(id) ?? (await context.store.read(id)));
}

async function findThread({ callId, params, context, run }: Attempt): Promise<unknown> {
  if (!(await hasMadeThread(context))) return run();
  const load = (target: ThreadAccess): ReturnType<ThreadAccess["resume"]> => target.resume();
  const thread = await (context.target.id === callId ? load(context.target) : context.threads.enqueue(callId, load));
  attach(context, thread);
  const { record } = thread;
  const turns = record.forkedFromId && !record.ephemeral && !params.excludeTurns ? await allTurns(context, record) : [];
  return { thread: viewOf(context, record, turns), ...configView(thread.config) };
}

/** The turn of each recent message. One that still waits for the model cannot be found in the history. */
const recentMessages = new LRUCache<string, string>({ max: 16_384 });

async function turnIdOfMessage(store: Store, threadId: string, messageId: string): Promise<string | undefined> {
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

async function findMessage(attempt: Attempt, replyWith: (turn: Turn) => object): Promise<unknown> {
  const { callId, isRepeat, params, context, run } = attempt;
  const { store, connection, link } = context;
  const { threadId } = params;
  const turnId = isRepeat ? await turnIdOfMessage(store, threadId, callId) : undefined;
  if (turnId === undefined) {
    const reply = (await run()) as { turn?: Turn; turnId?: string };
    recentMessages.set(callId, reply.turn?.id ?? reply.turnId);
    return reply;
  }
  const turn = await storedTurn(store, threadId, turnId);
  if (turn.status !== "inProgress" && !Object.hasOwn(link.hello.openTurns, turnId))
    context.afterReply(() => connection.notify("turn/completed", { threadId, turn }));
  return replyWith(turn);
}

async function recorded({ callId, isRepeat, params, context, run }: Attempt): Promise<unknown> {
  const { database, treeId } = context.link;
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
  if (context.threads.get(params.threadId)?.record.ephemeral) return reply;
  // Waiting for this would let the call's notifications overtake its reply.
  database
    .write((sql) => sql.run("UPDATE receipts SET reply = ? WHERE id = ?", JSON.stringify(reply), callId), treeId)
    .catch((error: unknown) => logError("Recording a reply", error));
  return reply;
}

function guarded(repeat: Repeat, attempt: Attempt): Promise<unknown> {
  if (repeat === "idempotent") return attempt.run();
  if (repeat === "recorded") return recorded(attempt);
  return repeat === "findThread" ? findThread(attempt) : findMessage(attempt, repeat.findMessage);
}

function repeatable(method: Method): Method {
  const { repeat, mailbox, locate } = method;
  if (!repeat) return method;
  const reserving = (context: ThreadContext): ThreadContext => ({ ...context, reservedId: String(context.requestId) });
  const handle = (params: Attempt["params"], context: LinkContext): Promise<unknown> => {
    const run = async (): Promise<unknown> => method.handle(params, reserving(context));
    return guarded(repeat, { callId: String(context.requestId), isRepeat: isRepeat(context), params, context, run });
  };
  if (repeat !== "findThread") return { ...method, handle };
  return {
    ...method,
    handle,
    // A repeat must wait for its first attempt, which may still be running, so both enter a mailbox.
    mailbox: mailbox ?? ((_, { link }: LinkServices) => link.treeId),
    locate: async (params, context: LinkContext) =>
      (await hasMadeThread(context))
        ? String(context.requestId)
        : (locate?.(params, reserving(context)) ?? context.target.id),
  };
}

/** The method table of a link. Each request's id is a UUID that its repeats share. */
export const repeatableMethods: MethodTable = Object.fromEntries(
  Object.entries(methods).map(([name, method]) => [name, repeatable(method as Method)]),
);
