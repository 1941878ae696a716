// Looking into a running server. These methods enter no mailbox, so they answer even if that is what is stuck.
import * as z from "zod";
import { ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";
import { attach } from "../thread-views.ts";

const Nothing = z.object({}).nullish();
const Target = z.object({ threadId: ThreadId });

export const inspectMethods = {
  "heddle/inspect/watch": method({
    params: z.object({ cursor: z.string().max(100).nullish() }).nullish(),
    route: "anyNode",
    handle: (params, { nodes }) => nodes.watchFleet(params?.cursor ?? null),
  }),

  "heddle/inspect/charts": method({
    params: Nothing,
    route: "anyNode",
    handle: async () => (await import("../../../actors/inspection/charts.ts")).charts,
  }),

  "heddle/inspect/timeline": method({
    params: Target,
    route: "anyNode",
    handle: ({ threadId }, { nodes }) => nodes.timelines(threadId),
  }),

  "heddle/inspect/manager": method({
    params: Nothing,
    route: "anyNode",
    handle: (_, { nodes }) => nodes.managerTrace(),
  }),

  "heddle/inspect/attach": method({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    handle({ threadId }, context) {
      attach(context, context.threads.require(threadId));
      return {};
    },
  }),
};
