// A server may take minutes to answer. So these methods wait their turn in the thread's mailbox, but leave it at once.
import * as z from "zod";
import { offsetPage } from "../../config/queries/offset-page.ts";
import { pageFields } from "../../protocol/paging.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { uuid } from "../../support/uuid.ts";
import { method } from "../method.ts";

export const mcpMethods = {
  "config/mcpServer/reload": method({
    params: z.object({}).nullish(),
    route: "anyNode",
    async handle(_, { nodes, configs }) {
      // A broken file is refused here, before any thread is touched.
      await configs.mcpServers();
      await nodes.reloadMcp();
      return {};
    },
  }),

  "mcpServerStatus/list": method({
    params: z.object({ ...pageFields, threadId: ThreadId.nullish() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, ...page }, { threads, configs, mcp }) {
      const servers = threadId
        ? await threads.enqueue(threadId, (target) => target.require().config.runtime.mcpServers)
        : await configs.mcpServers();
      const { data, nextCursor } = offsetPage(servers, page);
      return { data: data.length ? await (await mcp.hub()).status(data) : [], nextCursor };
    },
  }),

  "mcpServer/tool/call": method({
    params: z.object({ threadId: ThreadId, server: z.string(), tool: z.string(), arguments: z.unknown().optional() }),
    route: "owner",
    repeat: "recorded",
    async handle({ threadId, server, tool, arguments: args }, { threads, mcp }) {
      const session = await threads.enqueue(threadId, (target) => target.require().ensureSession());
      await session.commands.call("mcpAttached");
      return (await mcp.hub()).call(session.id, server, tool, args ?? {}, uuid());
    },
  }),
};
