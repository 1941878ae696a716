// Control of a subagent tree from outside. Each method acts on the subtree of the thread that it names.
import * as z from "zod";
import type { AgentNode, AgentTree } from "../../../actors/agents/agent-tree.ts";
import { ensureLoaded } from "../../../actors/agents/post.ts";
import { continueSubtree, interruptSubtree, readSubtree } from "../../../actors/agents/subtree.ts";
import type { Manager } from "../../../actors/manager/manager.ts";
import { composeMail } from "../../model/conversation/mail.ts";
import { SpawnOptions } from "../../protocol/agents.ts";
import { checkDynamicTools, DynamicTool } from "../../protocol/dynamic-tools.ts";
import { invalidRequest, threadNotFound } from "../../protocol/errors.ts";
import { SettingsRequest } from "../../protocol/settings.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";
import { attach, currentRecord } from "../thread-views.ts";

const Target = z.object({ threadId: ThreadId });

async function onSubtree<Result>(
  manager: Manager,
  threadId: string,
  work: (manager: Manager, tree: AgentTree, top: AgentNode) => Promise<Result>,
): Promise<Result> {
  const record = manager.get(threadId)?.record ?? (await currentRecord(manager, threadId, threadNotFound));
  return manager.agents.trees.use(record, (tree, top) => work(manager, tree, top));
}

export const agentMethods = {
  "heddle/tree/read": method({
    params: Target,
    // It must answer even while the thread's own queue is what is stuck.
    queue: () => null,
    handle: async ({ threadId }, { manager }) => ({ agents: await onSubtree(manager, threadId, readSubtree) }),
  }),

  "heddle/tree/interrupt": method({
    params: Target,
    async handle({ threadId }, { manager }) {
      await onSubtree(manager, threadId, interruptSubtree);
      return {};
    },
  }),

  "heddle/tree/continue": method({
    params: Target,
    async handle({ threadId }, context) {
      const { manager } = context;
      const { thread } = await ensureLoaded(manager, threadId);
      thread.cause = context.span;
      attach(context, thread);
      return { continued: await onSubtree(manager, threadId, continueSubtree) };
    },
  }),

  "heddle/tree/release": method({
    params: Target,
    handle({ threadId }, { manager, connection }) {
      const thread = manager.get(threadId);
      if (thread && manager.agents.trees.ofLoaded(thread)?.hasRunningBelow(threadId)) return { released: false };
      if (thread) manager.clients.unsubscribe(connection, thread);
      return { released: true };
    },
  }),

  "heddle/agent/spawn": method({
    params: SpawnOptions.extend({
      ...Target.shape,
      ...SettingsRequest.pick({ baseInstructions: true, developerInstructions: true, modelProvider: true }).shape,
      dynamicTools: z.array(DynamicTool).nullish(),
      mailAnswers: z.boolean().optional(),
      /** The parent's tool call on whose behalf the client spawns. The child's spans go under that call's. */
      callId: z.string().nullish(),
    }),
    async handle({ threadId: parentId, callId, ...options }, { manager, span }) {
      checkDynamicTools(options.dynamicTools ?? []);
      const { thread, commands, spans } = await manager.sessionOf(manager.require(parentId));
      const cause = (callId && spans?.ofCall(callId)) || span;
      const { threadId, path } = await manager.agents.spawn(thread, { ...options, span: cause });
      commands.cast("noteActivity", "started", { threadId, path });
      return { threadId, path, task_name: path, branch: manager.get(threadId)?.record.agent?.worktree?.branch ?? null };
    },
  }),

  "heddle/agent/followup": method({
    params: Target.extend({ message: SpawnOptions.shape.message, expectedTurnId: z.string().nullish() }),
    handle: ({ threadId, message, expectedTurnId }, { manager }) =>
      onSubtree(manager, threadId, async (_, tree, { ancestors: [parent], path, status }) => {
        if (!parent) throw invalidRequest(`thread ${threadId} is no subagent: give it input with turn/start`);
        // This refuses an agent that has been closed.
        tree.find(parent, path);
        if (status !== "running") tree.checkRoomToRun();
        const { commands } = await ensureLoaded(manager, threadId);
        const task = composeMail("NEW_TASK", parent.path, path, message);
        return { turn: await commands.call("assign", task, expectedTurnId ?? null) };
      }),
  }),
};
