// The methods that change a thread from outside its turns.
import * as z from "zod";
import { subtreeOf } from "../../../actors/agents/agent-tree.ts";
import { discardWorktrees, unloadSubtree } from "../../../actors/agents/subtree.ts";
import { IDLE, NOT_LOADED } from "../../../actors/manager/live-thread.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { type Context, method } from "../method.ts";
import { currentRecord, refuseEphemeral, storedRecord, viewOf } from "../thread-views.ts";

const Target = z.object({ threadId: ThreadId });

const gitField = z.string().trim().min(1, "must not be empty").nullish();

/** Archiving or deleting a thread takes its subagents with it. */
function announceEach({ manager, afterReply }: Context, notification: string, threadIds: string[]): void {
  afterReply(() => {
    for (const threadId of threadIds) manager.clients.broadcast(notification, { threadId });
  });
}

export const changeMethods = {
  "thread/name/set": method({
    params: Target.extend({ name: z.string().trim().min(1, "must not be empty") }),
    async handle({ threadId, name }, { manager, afterReply }) {
      refuseEphemeral(manager, threadId, "a name");
      await manager.store.update(threadId, { name });
      afterReply(() => manager.clients.broadcast("thread/name/updated", { threadId, threadName: name }));
      return {};
    },
  }),

  "thread/metadata/update": method({
    params: Target.extend({
      projectId: z.string().nullish(),
      gitInfo: z.object({ sha: gitField, branch: gitField, originUrl: gitField }).nullish(),
    }),
    experimental: ["projectId"],
    async handle({ threadId, projectId: given, gitInfo }, { manager }) {
      if (gitInfo ? Object.keys(gitInfo).length === 0 : given == null)
        throw invalidRequest("the update must include at least one field");
      const before = await storedRecord(manager, threadId, "metadata");
      const thread = await manager.store.update(threadId, {
        projectId: given === "" ? null : (given ?? undefined),
        gitInfo: gitInfo ?? undefined,
      });
      const { projectId } = thread;
      if (projectId !== before.projectId) manager.clients.broadcast("thread/project/updated", { threadId, projectId });
      return { thread: viewOf(manager, thread) };
    },
  }),

  "thread/unsubscribe": method({
    params: Target,
    handle({ threadId }, { manager, connection }) {
      const thread = manager.get(threadId);
      if (!thread) return { status: "notLoaded" as const };
      const left = manager.clients.unsubscribe(connection, thread);
      return { status: left ? ("unsubscribed" as const) : ("notSubscribed" as const) };
    },
  }),

  "thread/revert": method({
    params: Target.extend({ beforeTurnId: z.string() }),
    async handle({ threadId, beforeTurnId }, { manager, afterReply }) {
      const thread = manager.require(threadId);
      refuseEphemeral(manager, threadId, "revert");
      if (thread.record.historyMode !== "paginated")
        throw invalidRequest("thread/revert only supports paginated threads");
      // An unknown turn is refused before anything is interrupted.
      await manager.store.forkPoint(threadId, { type: "beforeTurn", turnId: beforeTurnId });
      await (await manager.sessionOf(thread)).commands.call("interrupt", null);
      await manager.endSession(thread);
      manager.setStatus(thread, NOT_LOADED);
      try {
        await manager.store.revert(threadId, beforeTurnId);
        await manager.sessionOf(thread);
      } finally {
        manager.setStatus(thread, IDLE);
      }
      const cursors = await manager.store.newestCursors(threadId);
      afterReply(() => manager.clients.notify(thread, "thread/reverted", {}));
      return {
        thread: viewOf(manager, thread.record),
        turnsBackwardsCursor: cursors.turns,
        itemsBackwardsCursor: cursors.items,
      };
    },
  }),

  "thread/archive": method({
    params: Target,
    async handle({ threadId }, context) {
      const { manager } = context;
      const record = await storedRecord(manager, threadId, "archiving");
      if (record.archived) throw invalidRequest(`no rollout found for thread id ${threadId}: it is archived already`);
      await manager.agents.trees.use(record, (tree, top) =>
        unloadSubtree(manager, tree, top, async (_, ids) => {
          await manager.store.setArchived(ids, true);
          announceEach(context, "thread/archived", ids);
        }),
      );
      return {};
    },
  }),

  "thread/unarchive": method({
    params: Target,
    async handle({ threadId }, context) {
      const { manager } = context;
      const record = await manager.store.read(threadId);
      if (!record?.archived) throw invalidRequest(`no archived rollout found for thread id ${threadId}`);
      const ids = await manager.agents.trees.use(record, (_, top) => subtreeOf(top).map(({ id }) => id));
      await manager.store.setArchived(ids, false);
      announceEach(context, "thread/unarchived", ids);
      return { thread: viewOf(manager, await currentRecord(manager, threadId)) };
    },
  }),

  "thread/delete": method({
    params: Target,
    async handle({ threadId }, context) {
      const { manager } = context;
      const { eraseExports } = await import("../../store/rollout/erase-exports.ts");
      const record = await storedRecord(manager, threadId, "deletion");
      await manager.agents.trees.use(record, (tree, top) =>
        unloadSubtree(manager, tree, top, async (nodes, ids) => {
          const doomed = new Set(ids);
          const stored = (await manager.store.tree(tree.rootId)).filter(({ thread }) => doomed.has(thread.id));
          await manager.store.delete(ids);
          for (const node of nodes) tree.remove(node);
          await eraseExports(
            manager.home,
            stored.map(({ thread }) => thread),
          );
          await discardWorktrees(manager, nodes);
          announceEach(context, "thread/deleted", ids);
        }),
      );
      return {};
    },
  }),
};
