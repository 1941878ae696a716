// Looking into a running server. The code behind these methods is loaded by their first use.
import * as z from "zod";
import { ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";
import { attach } from "../thread-views.ts";

const Nothing = z.object({}).nullish();
const Target = z.object({ threadId: ThreadId });

/** They must answer even while a thread's own queue is what is stuck. */
const queue = (): null => null;

export const inspectMethods = {
  "heddle/inspect/watch": method({
    params: z.object({ cursor: z.string().max(100).nullish() }).nullish(),
    handle: async (params, { manager }) =>
      (await import("../../../actors/inspection/inspector.ts")).inspectorOf(manager).watch(params?.cursor ?? null),
  }),

  "heddle/inspect/charts": method({
    params: Nothing,
    handle: async () => (await import("../../../actors/inspection/charts.ts")).charts,
  }),

  "heddle/inspect/timeline": method({
    params: Target,
    queue,
    handle: async ({ threadId }, { manager }) => ({
      sessions: await (await import("../../../actors/inspection/timelines.ts")).timelinesOf(manager, threadId),
    }),
  }),

  "heddle/inspect/manager": method({
    params: Nothing,
    handle: (_, { manager }) => manager.timeline.trace(),
  }),

  "heddle/inspect/attach": method({
    params: Target,
    queue,
    handle({ threadId }, context) {
      attach(context, context.manager.require(threadId));
      return {};
    },
  }),
};
