// The methods that change a thread from outside its turns.
import * as z from "zod";
import { invalidRequest } from "../../protocol/errors.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { type Context, threadMethod } from "../method.ts";
import { currentRecord, refuseEphemeral, storedRecord, viewOf } from "../thread-views.ts";

const Target = z.object({ threadId: ThreadId });

const gitField = z.string().trim().min(1, "must not be empty").nullish();

/** Archiving or deleting a thread takes its subagents with it. */
function announceEach({ clients, afterReply }: Context, notification: string, threadIds: string[]): void {
  afterReply(() => {
    for (const threadId of threadIds) clients.broadcast(notification, { threadId });
  });
}

export const changeMethods = {
  "thread/name/set": threadMethod({
    params: Target.extend({ name: z.string().trim().min(1, "must not be empty") }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, name }, context) {
      refuseEphemeral(context, threadId, "a name");
      await context.store.update(threadId, { name });
      context.afterReply(() => context.clients.broadcast("thread/name/updated", { threadId, threadName: name }));
      return {};
    },
  }),

  "thread/metadata/update": threadMethod({
    params: Target.extend({
      projectId: z.string().nullish(),
      gitInfo: z.object({ sha: gitField, branch: gitField, originUrl: gitField }).nullish(),
    }),
    experimental: ["projectId"],
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, projectId: given, gitInfo }, context) {
      if (gitInfo ? Object.keys(gitInfo).length === 0 : given == null)
        throw invalidRequest("the update must include at least one field");
      const before = await storedRecord(context, threadId, "metadata");
      const thread = await context.store.update(threadId, {
        projectId: given === "" ? null : (given ?? undefined),
        gitInfo: gitInfo ?? undefined,
      });
      const { projectId } = thread;
      if (projectId !== before.projectId) context.clients.broadcast("thread/project/updated", { threadId, projectId });
      return { thread: viewOf(context, thread) };
    },
  }),

  "thread/unsubscribe": threadMethod({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    handle(_, { target: { loaded }, connection }) {
      if (!loaded) return { status: "notLoaded" as const };
      const left = loaded.unwatch(connection);
      return { status: left ? ("unsubscribed" as const) : ("notSubscribed" as const) };
    },
  }),

  "thread/revert": threadMethod({
    params: Target.extend({ beforeTurnId: z.string() }),
    route: "owner",
    repeat: "recorded",
    async handle({ threadId, beforeTurnId }, context) {
      const thread = context.target.require();
      refuseEphemeral(context, threadId, "revert");
      if (thread.record.historyMode !== "paginated")
        throw invalidRequest("thread/revert only supports paginated threads");
      await thread.revert(beforeTurnId);
      const cursors = await context.store.newestCursors(threadId);
      context.afterReply(() => thread.notify("thread/reverted", {}));
      return {
        thread: viewOf(context, thread.record),
        turnsBackwardsCursor: cursors.turns,
        itemsBackwardsCursor: cursors.items,
      };
    },
  }),

  "thread/archive": threadMethod({
    params: Target,
    route: "owner",
    repeat: "recorded",
    async handle({ threadId }, context) {
      const record = await storedRecord(context, threadId, "archiving");
      if (record.archived) throw invalidRequest(`no rollout found for thread id ${threadId}: it is archived already`);
      const ids = await context.agents.withSubtree(context.target, record, (subtree) => subtree.archive());
      announceEach(context, "thread/archived", ids);
      return {};
    },
  }),

  "thread/unarchive": threadMethod({
    params: Target,
    route: "owner",
    repeat: "recorded",
    async handle({ threadId }, context) {
      const record = await context.store.read(threadId);
      if (!record?.archived) throw invalidRequest(`no archived rollout found for thread id ${threadId}`);
      const ids = await context.agents.withSubtree(context.target, record, (subtree) => subtree.unarchive());
      announceEach(context, "thread/unarchived", ids);
      return { thread: viewOf(context, await currentRecord(context, threadId)) };
    },
  }),

  "thread/delete": threadMethod({
    params: Target,
    route: "owner",
    repeat: "recorded",
    async handle({ threadId }, context) {
      const record = await storedRecord(context, threadId, "deletion");
      const ids = await context.agents.withSubtree(context.target, record, (subtree) => subtree.delete());
      announceEach(context, "thread/deleted", ids);
      return {};
    },
  }),
};
