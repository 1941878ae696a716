// The commands that a thread has left running.
import * as z from "zod";
import type { Manager } from "../../../actors/manager/manager.ts";
import type { SessionLink } from "../../../actors/manager/session-link.ts";
import { offsetPage } from "../../config/queries/offset-page.ts";
import { pageFields } from "../../protocol/paging.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";

const Target = z.object({ threadId: ThreadId });

/** A thread that has lost its session has lost its commands too. */
const commandsOf = (manager: Manager, threadId: string): SessionLink["commands"] | undefined =>
  manager.require(threadId).session?.commands;

export const terminalMethods = {
  "thread/backgroundTerminals/list": method({
    params: Target.extend(pageFields),
    experimental: true,
    async handle({ threadId, ...page }, { manager }) {
      const items = (await commandsOf(manager, threadId)?.call("listCommands")) ?? [];
      const unmeasured = { osPid: null, cpuPercent: null, rssKb: null };
      const terminals = items.map(({ id, processId, command, cwd }) => ({
        itemId: id,
        processId,
        command,
        cwd,
        ...unmeasured,
      }));
      return offsetPage(terminals, page);
    },
  }),

  "thread/backgroundTerminals/terminate": method({
    params: Target.extend({ processId: z.string() }),
    experimental: true,
    handle: async ({ threadId, processId }, { manager }) => ({
      terminated: (await commandsOf(manager, threadId)?.call("endCommand", processId)) ?? false,
    }),
  }),

  "thread/backgroundTerminals/clean": method({
    params: Target,
    experimental: true,
    async handle({ threadId }, { manager }) {
      await commandsOf(manager, threadId)?.call("endProcesses");
      return {};
    },
  }),
};
