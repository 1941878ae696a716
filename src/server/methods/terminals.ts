// Commands outside a turn: those that a thread has left running, and a client's own.

import * as z from "zod";
import type { SessionHandle, ThreadAccess } from "../../../actors/thread/contract.ts";
import { offsetPage } from "../../config/queries/offset-page.ts";
import { CommandExecParams, TerminalSizeParams } from "../../protocol/command-exec.ts";
import { pageFields } from "../../protocol/paging.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { type Context, method, threadMethod } from "../method.ts";

const Target = z.object({ threadId: ThreadId });

/** A thread that has lost its session has lost its commands too. */
const commandsOf = (target: ThreadAccess): SessionHandle["commands"] | undefined => target.require().session?.commands;

const OwnCommand = z.object({ processId: z.string() });

const ownCommands = async ({ connection }: Context) => (await import("../client-commands.ts")).commandsOf(connection);

export const terminalMethods = {
  "command/exec": method({
    params: CommandExecParams,
    experimental: ["permissionProfile"],
    route: "anyNode",
    handle: async (params, context) => (await ownCommands(context)).exec(params, context),
  }),

  "command/exec/write": method({
    params: OwnCommand.extend({ deltaBase64: z.base64().nullish(), closeStdin: z.boolean().default(false) }),
    route: "anyNode",
    async handle({ processId, deltaBase64, closeStdin }, context) {
      await (await ownCommands(context)).write(processId, Buffer.from(deltaBase64 ?? "", "base64"), closeStdin);
      return {};
    },
  }),

  "command/exec/resize": method({
    params: OwnCommand.extend({ size: TerminalSizeParams }),
    route: "anyNode",
    async handle({ processId, size }, context) {
      await (await ownCommands(context)).resize(processId, size);
      return {};
    },
  }),

  "command/exec/terminate": method({
    params: OwnCommand,
    route: "anyNode",
    async handle({ processId }, context) {
      await (await ownCommands(context)).terminate(processId);
      return {};
    },
  }),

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
