import * as z from "zod";
import { forkThread } from "../../../actors/manager/loading.ts";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import type { Turn } from "../../protocol/items.ts";
import { configView } from "../../protocol/settings-view.ts";
import type { ForkCut } from "../../store/store.ts";
import { configuring, queueOf, Source, sendUsage, withSource } from "../loading.ts";
import { type Context, method } from "../method.ts";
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
  const source = await storedRecord(context.manager, sourceId, "forking");
  if (source.historyMode === "paginated")
    throw invalidRequest("an ephemeral fork of a paginated thread requires `excludeTurns: true`");
  const { seq } = await context.manager.store.forkPoint(sourceId, cut);
  return (await allTurns(context, source, seq)).map(asInterruptedIfOpen);
}

export const forkMethods = {
  "thread/fork": method({
    params: Fork,
    experimental: ["beforeTurnId", "dynamicTools", "path", "permissions", "runtimeWorkspaceRoots"],
    queue: queueOf,
    handle(params, context) {
      const { manager } = context;
      const { ephemeral, threadSource, excludeTurns } = params;
      const cut = cutOf(params);
      const { configure, warn } = configuring(params, context);
      return withSource(params, context, async (sourceId) => {
        const sourceTurns = ephemeral && !excludeTurns ? await turnsOfEphemeralFork(context, sourceId, cut) : [];
        const thread = await forkThread(manager, sourceId, configure, {
          cut,
          reservedId: context.reservedId,
          ephemeral,
          threadSource,
          span: context.span,
        });
        attach(context, thread);
        const turns = ephemeral || excludeTurns ? sourceTurns : await allTurns(context, thread.record);
        context.afterReply(() => {
          sendUsage(context, thread, thread.record);
          manager.clients.broadcast("thread/started", { thread: viewOf(manager, thread.record) });
          warn(thread.id);
        });
        return { thread: viewOf(manager, thread.record, turns), ...configView(thread.config) };
      });
    },
  }),
};
