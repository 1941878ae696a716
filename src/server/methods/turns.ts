import * as z from "zod";
import type { Manager } from "../../../actors/manager/manager.ts";
import type { SessionLink } from "../../../actors/manager/session-link.ts";
import type { UserMessage } from "../../../actors/session/contract.ts";
import { invalidParams, invalidRequest } from "../../protocol/errors.ts";
import { UserInput } from "../../protocol/items.ts";
import { ModelItem } from "../../protocol/model-items.ts";
import { SettingsRequest } from "../../protocol/settings.ts";
import { spawnOriginOf, ThreadId } from "../../protocol/thread.ts";
import { method } from "../method.ts";

const MAX_INPUT_CHARACTERS = 1_048_576;

const Message = z.object({ threadId: ThreadId, input: z.array(UserInput), clientUserMessageId: z.string().nullish() });

const TurnSettings = SettingsRequest.pick({
  model: true,
  serviceTier: true,
  effort: true,
  summary: true,
  cwd: true,
  runtimeWorkspaceRoots: true,
  environments: true,
  approvalPolicy: true,
  approvalsReviewer: true,
  sandboxPolicy: true,
  permissions: true,
}).extend({
  threadId: ThreadId,
  collaborationMode: z
    .object({ settings: z.object({ model: z.string(), reasoning_effort: z.string().nullish() }) })
    .nullish(),
});

const TurnStart = TurnSettings.extend({ ...Message.shape, outputSchema: z.record(z.string(), z.unknown()).nullish() });

function withMode(params: z.output<typeof TurnSettings>): SettingsRequest {
  const mode = params.collaborationMode?.settings;
  return mode ? { ...params, model: mode.model, effort: mode.reasoning_effort } : params;
}

function messageOf({ input, clientUserMessageId }: z.output<typeof Message>, id?: string): UserMessage {
  const texts = input.flatMap((part) => (part.type === "text" ? [part.text] : []));
  const isOver = (lengthOf: (text: string) => number): boolean =>
    texts.reduce((sum, text) => sum + lengthOf(text), 0) > MAX_INPUT_CHARACTERS;
  // The limit counts characters, of which there are never more than UTF-16 units.
  if (isOver((text) => text.length) && isOver((text) => text.replace(/[\ud800-\udbff]/g, "").length)) {
    throw invalidParams(`Input exceeds the maximum length of ${MAX_INPUT_CHARACTERS} characters.`);
  }
  return { id, input, clientId: clientUserMessageId ?? null };
}

const sessionOf = (manager: Manager, threadId: string): Promise<SessionLink> =>
  manager.sessionOf(manager.require(threadId));

function sessionTakingInput(manager: Manager, threadId: string): Promise<SessionLink> {
  if (!spawnOriginOf(manager.require(threadId).record.source)) return sessionOf(manager, threadId);
  throw invalidRequest(`thread ${threadId} is a subagent, and takes no direct input: its tasks come from other agents`);
}

export const turnMethods = {
  "turn/start": method({
    params: TurnStart,
    experimental: ["collaborationMode", "environments", "permissions", "runtimeWorkspaceRoots"],
    async handle(params, { manager, configs, span, reservedId }) {
      const message = messageOf(params, reservedId);
      const { thread, commands } = await sessionTakingInput(manager, params.threadId);
      thread.cause = span;
      const config = await configs.adjust(thread.config, withMode(params));
      const turn = await commands.call(
        "startTurn",
        message,
        params.outputSchema ?? null,
        config === thread.config ? null : config,
      );
      thread.config = config;
      return { turn };
    },
  }),

  "thread/settings/update": method({
    params: TurnSettings,
    experimental: true,
    async handle(params, { manager, configs }) {
      const { thread, commands } = await sessionTakingInput(manager, params.threadId);
      const config = await configs.adjust(thread.config, withMode(params));
      if (config !== thread.config) await commands.call("configure", config);
      thread.config = config;
      return {};
    },
  }),

  "turn/steer": method({
    params: Message.extend({
      input: Message.shape.input.min(1, "must not be empty"),
      expectedTurnId: z.string().min(1, "must not be empty"),
    }),
    async handle(params, { manager, reservedId }) {
      const message = messageOf(params, reservedId);
      const { commands } = await sessionTakingInput(manager, params.threadId);
      return { turnId: await commands.call("steer", message, params.expectedTurnId) };
    },
  }),

  "turn/interrupt": method({
    params: z.object({ threadId: ThreadId, turnId: z.string() }),
    async handle({ threadId, turnId }, { manager }) {
      // A client that does not know the turn's id yet sends an empty one.
      await (await sessionOf(manager, threadId)).commands.call("interrupt", turnId || null);
      return {};
    },
  }),

  "thread/compact/start": method({
    params: z.object({ threadId: ThreadId }),
    async handle({ threadId }, { manager, span }) {
      const { thread, commands } = await sessionTakingInput(manager, threadId);
      thread.cause = span;
      await commands.call("compact");
      return {};
    },
  }),

  "thread/inject_items": method({
    params: z.object({ threadId: ThreadId, items: z.array(ModelItem).min(1, "must not be empty") }),
    async handle({ threadId, items }, { manager }) {
      await (await sessionOf(manager, threadId)).commands.call("inject", items);
      return {};
    },
  }),
};
