import * as z from "zod";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import type { Turn } from "../../protocol/items.ts";
import { configView } from "../../protocol/settings-view.ts";
import type { ForkCut } from "../../store/store.ts";
import { checkSettings, configuring, locateSource, namedThread, Source, sendUsage } from "../loading.ts";
import { type Context, threadMethod } from "../method.ts";
import { NEW_TREE } from "../routing.ts";
import { allTurns, asInterruptedIfOpen, attach, storedRecord, viewOf } from "../thread-views.ts";

const Fork = Source.extend({
  lastTurnId: z.string().nullish(),
  beforeTurnId: z.string().nullish(),
  dynamicTools: z.array(DynamicTool).nullish(),
  ephemeral: z.boolean().nullish(),
  threadSource: z.string().nullish(),
});

function cutOf({ lastTurnId, beforeTurnId }: z.output<typeof Fork>): ForkCut {
  if (lastTurnId != null && beforeTurnId != null)
    throw invalidRequest("`beforeTurnId` cannot be combined with `lastTurnId`");
  if (lastTurnId != null) return { type: "afterTurn", turnId: lastTurnId };
  return beforeTurnId == null ? { type: "now" } : { type: "beforeTurn", turnId: beforeTurnId };
}

/** An ephemeral fork has no log of its own, so its turns are read from its source's. */
async function turnsOfEphemeralFork(context: Context, sourceId: string, cut: ForkCut): Promise<Turn[]> {
  const source = await storedRecord(context, sourceId, "forking");
  if (source.historyMode === "paginated")
    throw invalidRequest("an ephemeral fork of a paginated thread requires `excludeTurns: true`");
  const { seq } = await context.store.forkPoint(sourceId, cut);
  return (await allTurns(context, source, seq)).map(asInterruptedIfOpen);
}

export const forkMethods = {
  "thread/fork": threadMethod({
    params: Fork,
    experimental: ["beforeTurnId", "dynamicTools", "path", "permissions", "runtimeWorkspaceRoots"],
    async route({ threadId, path }, directory) {
      const id = threadId.toLowerCase();
      // A thread that is not stored cannot be forked, and the node that has it says why.
      return path || (await directory.store.read(id)) ? NEW_TREE : directory.treeOf(id);
    },
    repeat: "findThread",
    mailbox: namedThread,
    locate(params, context) {
      cutOf(params);
      checkSettings(params);
      return locateSource(params, context);
    },
    async handle(params, context) {
      const { target, clients, reservedId, span } = context;
      const { ephemeral, threadSource, excludeTurns } = params;
      const cut = cutOf(params);
      const { configure, warn } = configuring(params, context);
      const sourceTurns = ephemeral && !excludeTurns ? await turnsOfEphemeralFork(context, target.id, cut) : [];
      const thread = await target.fork(configure, { cut, reservedId, ephemeral, threadSource, span });
      attach(context, thread);
      const turns = ephemeral || excludeTurns ? sourceTurns : await allTurns(context, thread.record);
      context.afterReply(() => {
        sendUsage(context, thread, thread.record);
        clients.broadcast("thread/started", { thread: viewOf(context, thread.record) });
        warn(thread.id);
      });
      return { thread: viewOf(context, thread.record, turns), ...configView(thread.config) };
    },
  }),
};
