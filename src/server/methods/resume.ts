import * as z from "zod";
import type { StreamPosition } from "../../../actors/session/contract.ts";
import type { ThreadCommands } from "../../../actors/thread/contract.ts";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { alreadyRunning, HeddleError, invalidRequest } from "../../protocol/errors.ts";
import { ItemsView, type Turn } from "../../protocol/items.ts";
import { ModelItem } from "../../protocol/model-items.ts";
import { pageFields } from "../../protocol/paging.ts";
import { configView } from "../../protocol/settings-view.ts";
import { threadIdOfPath } from "../../store/rollout/path.ts";
import { logIfBug } from "../../support/log.ts";
import { checkSettings, configuring, locateSource, namedThread, Overrides, Source, sendUsage } from "../loading.ts";
import { type Context, type ThreadContext, threadMethod } from "../method.ts";
import { NEW_TREE } from "../routing.ts";
import { allTurns, attach, currentRecord, refuseEphemeral, turnsPage, viewOf } from "../thread-views.ts";

const Resume = Source.extend({
  history: z.array(ModelItem).min(1, "must not be empty").nullish(),
  dynamicTools: z.array(DynamicTool).nullish(),
  experimentalRawEvents: z.boolean().nullish(),
  initialTurnsPage: z.object({ ...pageFields, itemsView: ItemsView.nullish() }).nullish(),
});
type Resume = z.output<typeof Resume>;

/** Adds the items that are still streaming, so that their later deltas have something to join. */
const withOpenItems = (turns: Turn[], { open }: StreamPosition): Turn[] =>
  turns.map((turn) => ({
    ...turn,
    items: [...turn.items, ...open.flatMap(({ turnId, item }) => (turnId === turn.id ? [item] : []))],
  }));

/** Subscribes the caller at an exact point in the thread's events, and shows it the thread as it stood there. */
async function join(thread: ThreadCommands, params: Resume, context: Context) {
  const session = await thread.ensureSession();
  context.finally(() => session.resumeEvents());
  const position = await session.pauseEvents();
  attach(context, thread);
  const upTo = position.head;
  const [record, cursors] = await Promise.all([
    currentRecord(context, thread.id),
    context.store.newestCursors(thread.id, upTo),
  ]);
  const turns = params.excludeTurns ? [] : withOpenItems(await allTurns(context, record, upTo), position);
  const page = params.initialTurnsPage && (await turnsPage(context, thread.id, { ...params.initialTurnsPage, upTo }));
  context.afterReply(() => sendUsage(context, thread, record));
  return {
    thread: viewOf(context, record, turns),
    ...configView(thread.config),
    initialTurnsPage: page
      ? {
          ...page,
          data: params.initialTurnsPage?.itemsView === "full" ? withOpenItems(page.data, position) : page.data,
        }
      : null,
    turnsBackwardsCursor: cursors.turns,
    itemsBackwardsCursor: cursors.items,
  };
}

async function resumeStored(params: Resume, context: ThreadContext): ReturnType<typeof join> {
  const { target, threads, connection, afterReply } = context;
  const { id: threadId, loaded } = target;
  refuseEphemeral(context, threadId, "resuming");
  const { configure, warn } = configuring(params, context);
  const overrides = [...Object.keys(Overrides.shape), "dynamicTools"].some(
    (field) => params[field as keyof Resume] != null,
  );
  // Overrides must not change a thread under somebody who is using it.
  if (
    overrides &&
    loaded
      ?.audience()
      .values()
      .every(({ passive }) => passive)
  ) {
    await configure(loaded.config.settings);
    await loaded.unload({ onlyIfIdle: true });
  }
  const cold = !target.loaded;
  const thread = await target
    .resume(configure, { rawEvents: params.experimentalRawEvents, span: context.span })
    .catch((error: unknown) => {
      throw error instanceof HeddleError ? threads.explain(threadId, error) : error;
    });
  const reply = await join(thread, params, context);
  afterReply(() => {
    if (!cold) return;
    connection.notify("thread/goal/cleared", { threadId });
    warn(threadId);
  });
  return reply;
}

async function idInRollout(home: string, path: string): Promise<string | undefined> {
  const { readHead } = await import("../../store/rollout/session-meta.ts");
  return threadIdOfPath(home, path) ?? (await readHead(path).catch(logIfBug))?.record.id;
}

/** A history that the client gives makes a new thread, whatever id the request names. */
async function createFrom(history: ModelItem[], params: Resume, context: Context): Promise<string> {
  const { id } = await context.threads.create(async () => ({
    history: { type: "new", entries: history.map((item) => ({ kind: "model", item })) },
    config: await configuring(params, context).configure(),
    reservedId: context.reservedId,
    clientName: context.connection.info?.name,
  }));
  return id;
}

export const resumeMethods = {
  "thread/resume": threadMethod({
    params: Resume,
    experimental: ["history", "initialTurnsPage", "path", "permissions", "runtimeWorkspaceRoots", "dynamicTools"],
    async route(params, directory) {
      const { threadId, path, history } = params;
      if (!path && !history) return directory.treeOf(threadId.toLowerCase());
      // Given a history or a path, the id only matters if that thread is running.
      const running = await directory.treeOfLoaded(threadId.toLowerCase());
      return running ?? (history ? NEW_TREE : directory.treeOf(await locateSource(params, directory)));
    },
    repeat: "findThread",
    mailbox: namedThread,
    async locate(params, context) {
      const { path, history } = params;
      const running = context.threads.get(params.threadId.toLowerCase());
      if (running && history) throw alreadyRunning(running.id);
      checkSettings(params);
      if (history) return createFrom(history, params, context);
      if (running && path && (await idInRollout(context.home, path)) !== running.id)
        throw invalidRequest(`cannot resume running thread ${running.id} with stale path ${path}`);
      return locateSource(params, context);
    },
    handle: (params, context) =>
      params.history ? join(context.target.require(), params, context) : resumeStored(params, context),
  }),
};
