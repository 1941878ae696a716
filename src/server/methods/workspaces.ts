// Reviewing, merging and freeing a thread's workspace. None of these needs the thread to be loaded.
import * as z from "zod";
import { threadNotFound } from "../../protocol/errors.ts";
import { ThreadId } from "../../protocol/thread.ts";
import type { WorkspaceAction } from "../../protocol/workspaces.ts";
import { threadMethod } from "../method.ts";
import { currentRecord } from "../thread-views.ts";

const Target = z.object({ threadId: ThreadId });

const workspaceMethod = <Action extends WorkspaceAction>(action: Action) =>
  threadMethod({
    params: Target,
    route: "owner",
    // A second update would find no conflict, having made the first one's part of the workspace.
    repeat: action === "update" ? "recorded" : "idempotent",
    async handle({ threadId }, context) {
      const record = await currentRecord(context, threadId, threadNotFound);
      return context.agents.withSubtree(context.target, record, (subtree) => subtree.actOnWorkspace(record, action));
    },
  });

export const workspaceMethods = {
  "heddle/workspace/diff": workspaceMethod("diff"),
  "heddle/workspace/merge": workspaceMethod("merge"),
  "heddle/workspace/update": workspaceMethod("update"),

  "heddle/workspace/close": threadMethod({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId }, context) {
      const record = await currentRecord(context, threadId, threadNotFound);
      await context.agents.withSubtree(context.target, record, (subtree) => subtree.closeWorkspace(record));
      return {};
    },
  }),
};
