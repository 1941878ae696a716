import * as z from "zod";
import { offsetPage } from "../../config/queries/offset-page.ts";
import { pageFields } from "../../protocol/paging.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { uuid } from "../../support/uuid.ts";
import { method } from "../method.ts";

export const mcpMethods = {
  "config/mcpServer/reload": method({
    params: z.object({}).nullish(),
    async handle(_, { manager, configs }) {
      // A broken file is refused here, before any thread is touched.
      await configs.mcpServers();
      await manager.mcp.reload();
      return {};
    },
  }),

  "mcpServerStatus/list": method({
    params: z.object({ ...pageFields, threadId: ThreadId.nullish() }),
    queue: () => null,
    async handle({ threadId, ...page }, { manager, configs }) {
      const servers = threadId ? manager.require(threadId).config.runtime.mcpServers : await configs.mcpServers();
      const { data, nextCursor } = offsetPage(servers, page);
      return { data: data.length ? await (await manager.mcp.hub()).status(data) : [], nextCursor };
    },
  }),

  "mcpServer/tool/call": method({
    params: z.object({ threadId: ThreadId, server: z.string(), tool: z.string(), arguments: z.unknown().optional() }),
    // A call may take minutes, so it waits its turn in the thread's queue but does not hold it.
    queue: () => null,
    async handle({ threadId, server, tool, arguments: args }, { manager }) {
      const session = await manager.queue.run(threadId, () => manager.sessionOf(manager.require(threadId)));
      await session.commands.call("mcpAttached");
      return session.callMcp(server, tool, args ?? {}, uuid());
    },
  }),
};
