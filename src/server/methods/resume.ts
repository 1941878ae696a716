import * as z from "zod";
import type { LiveThread } from "../../../actors/manager/live-thread.ts";
import { resumeThread } from "../../../actors/manager/loading.ts";
import type { Mark } from "../../../actors/session/contract.ts";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { alreadyRunning, HeddleError, invalidRequest } from "../../protocol/errors.ts";
import { ItemsView, type Turn } from "../../protocol/items.ts";
import { ModelItem } from "../../protocol/model-items.ts";
import { pageFields } from "../../protocol/paging.ts";
import { configView } from "../../protocol/settings-view.ts";
import { threadIdOfPath } from "../../store/rollout/path.ts";
import { configuring, Overrides, queueOf, Source, sendUsage, withSource } from "../loading.ts";
import { type Context, method } from "../method.ts";
import { allTurns, attach, currentRecord, refuseEphemeral, turnsPage, viewOf } from "../thread-views.ts";

const Resume = Source.extend({
  history: z.array(ModelItem).min(1, "must not be empty").nullish(),
  dynamicTools: z.array(DynamicTool).nullish(),
  experimentalRawEvents: z.boolean().nullish(),
  initialTurnsPage: z.object({ ...pageFields, itemsView: ItemsView.nullish() }).nullish(),
});
type Resume = z.output<typeof Resume>;

/** Adds the items that are under way at a mark, so that their later deltas have something to join. */
const withOpenItems = (turns: Turn[], { open }: Mark): Turn[] =>
  turns.map((turn) => ({
    ...turn,
    items: [...turn.items, ...open.flatMap(({ turnId, item }) => (turnId === turn.id ? [item] : []))],
  }));

/** Subscribes the caller at an exact point of the thread's news, and shows it the thread as it stood there. */
async function join(thread: LiveThread, params: Resume, context: Context) {
  const { manager } = context;
  const { relay } = await manager.sessionOf(thread);
  context.finally(() => relay.thaw());
  const mark = await relay.freeze();
  attach(context, thread);
  const upTo = mark.head;
  const [record, cursors] = await Promise.all([
    currentRecord(manager, thread.id),
    manager.store.newestCursors(thread.id, upTo),
  ]);
  const turns = params.excludeTurns ? [] : withOpenItems(await allTurns(context, record, upTo), mark);
  const page = params.initialTurnsPage && (await turnsPage(manager, thread.id, { ...params.initialTurnsPage, upTo }));
  context.afterReply(() => sendUsage(context, thread, record));
  return {
    thread: viewOf(manager, record, turns),
    ...configView(thread.config),
    initialTurnsPage: page
      ? { ...page, data: params.initialTurnsPage?.itemsView === "full" ? withOpenItems(page.data, mark) : page.data }
      : null,
    turnsBackwardsCursor: cursors.turns,
    itemsBackwardsCursor: cursors.items,
  };
}

async function resumeStored(threadId: string, params: Resume, context: Context): ReturnType<typeof join> {
  const { manager, connection, afterReply } = context;
  refuseEphemeral(manager, threadId, "resuming");
  const { configure, warn } = configuring(params, context);
  const loaded = manager.get(threadId);
  const overrides = [...Object.keys(Overrides.shape), "dynamicTools"].some(
    (field) => params[field as keyof Resume] != null,
  );
  // Overrides must not change a thread under somebody who is using it.
  if (loaded && overrides && manager.clients.audienceOf(loaded).size === 0) {
    await configure(loaded.config.settings);
    await manager.unload(loaded, { onlyIfIdle: true });
  }
  const cold = !manager.get(threadId);
  const thread = await resumeThread(manager, threadId, configure, {
    rawEvents: params.experimentalRawEvents,
    span: context.span,
  }).catch((error: unknown) => {
    throw manager.explained(threadId, HeddleError.from(error));
  });
  const reply = await join(thread, params, context);
  afterReply(() => {
    if (!cold) return;
    connection.notify("thread/goal/cleared", { threadId });
    warn(threadId);
  });
  return reply;
}

async function idInRollout(home: string, path: string): Promise<string | null> {
  const { readHead } = await import("../../store/rollout/session-meta.ts");
  return (
    threadIdOfPath(home, path) ??
    (await readHead(path).then(
      ({ record }) => record.id,
      () => null,
    ))
  );
}

export const resumeMethods = {
  "thread/resume": method({
    params: Resume,
    experimental: ["history", "initialTurnsPage", "path", "permissions", "runtimeWorkspaceRoots", "dynamicTools"],
    queue: queueOf,
    async handle(params, context) {
      const { manager, connection } = context;
      const running = manager.get(params.threadId.toLowerCase());
      if (running && params.history) throw alreadyRunning(running.id);
      if (params.history) {
        const entries = params.history.map((item) => ({ kind: "model", item }) as const);
        const config = await configuring(params, context).configure();
        const thread = await manager.create({
          history: { type: "new", entries },
          config,
          reservedId: context.reservedId,
          clientName: connection.greeting?.name,
        });
        return join(thread, params, context);
      }
      if (running && params.path && (await idInRollout(manager.home, params.path)) !== running.id) {
        throw invalidRequest(`cannot resume running thread ${running.id} with stale path ${params.path}`);
      }
      return withSource(params, context, (threadId) => resumeStored(threadId, params, context));
    },
  }),
};
