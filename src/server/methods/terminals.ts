// The commands that a thread has left running.

import * as z from "zod";
import type { SessionHandle, ThreadAccess } from "../../../actors/thread/contract.ts";
import { offsetPage } from "../../config/queries/offset-page.ts";
import { pageFields } from "../../protocol/paging.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { threadMethod } from "../method.ts";

const Target = z.object({ threadId: ThreadId });

/** A thread that has lost its session has lost its commands too. */
const commandsOf = (target: ThreadAccess): SessionHandle["commands"] | undefined => target.require().session?.commands;

export const terminalMethods = {
  "thread/backgroundTerminals/list": threadMethod({
    params: Target.extend(pageFields),
    experimental: true,
    route: "owner",
    repeat: "idempotent",
    async handle(page, { target }) {
      const items = (await commandsOf(target)?.call("listCommands")) ?? [];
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

  "thread/backgroundTerminals/terminate": threadMethod({
    params: Target.extend({ processId: z.string() }),
    experimental: true,
    route: "owner",
    repeat: "recorded",
    handle: async ({ processId }, { target }) => ({
      terminated: (await commandsOf(target)?.call("endCommand", processId)) ?? false,
    }),
  }),

  "thread/backgroundTerminals/clean": threadMethod({
    params: Target,
    experimental: true,
    route: "owner",
    repeat: "recorded",
    async handle(_, { target }) {
      await commandsOf(target)?.call("endProcesses");
      return {};
    },
  }),
};
