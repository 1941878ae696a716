import * as z from "zod";
import type { UserMessage } from "../../../actors/session/contract.ts";
import type { ThreadAccess, ThreadCommands } from "../../../actors/thread/contract.ts";
import { invalidParams, invalidRequest } from "../../protocol/errors.ts";
import { UserInput } from "../../protocol/items.ts";
import { jobNameOf } from "../../protocol/jobs.ts";
import { ModelItem } from "../../protocol/model-items.ts";
import { SettingsRequest } from "../../protocol/settings.ts";
import { spawnOriginOf, ThreadId } from "../../protocol/thread.ts";
import { threadMethod } from "../method.ts";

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

function takingInput(target: ThreadAccess): ThreadCommands {
  const thread = target.require();
  if (jobNameOf(thread.record.source) !== null)
    throw invalidRequest(`thread ${thread.id} is a job, and has no model: its program spawns its agents`);
  if (!spawnOriginOf(thread.record.source)) return thread;
  throw invalidRequest(
    `thread ${thread.id} is a subagent, and takes no direct input: its tasks come from other agents`,
  );
}

export const turnMethods = {
  "turn/start": threadMethod({
    params: TurnStart,
    experimental: ["collaborationMode", "environments", "permissions", "runtimeWorkspaceRoots"],
    route: "owner",
    repeat: { findMessage: (turn) => ({ turn }) },
    async handle(params, { target, span, reservedId }) {
      const input = {
        message: messageOf(params, reservedId),
        outputSchema: params.outputSchema,
        settings: withMode(params),
      };
      return { turn: await takingInput(target).startTurn(input, span) };
    },
  }),

  "thread/settings/update": threadMethod({
    params: TurnSettings,
    experimental: true,
    route: "owner",
    repeat: "recorded",
    async handle(params, { target }) {
      await takingInput(target).updateSettings(withMode(params));
      return {};
    },
  }),

  "turn/steer": threadMethod({
    params: Message.extend({
      input: Message.shape.input.min(1, "must not be empty"),
      expectedTurnId: z.string().min(1, "must not be empty"),
    }),
    route: "owner",
    repeat: { findMessage: ({ id }) => ({ turnId: id }) },
    async handle(params, { target, reservedId }) {
      const message = messageOf(params, reservedId);
      const { commands } = await takingInput(target).ensureSession();
      return { turnId: await commands.call("steer", message, params.expectedTurnId) };
    },
  }),

  "turn/interrupt": threadMethod({
    params: z.object({ threadId: ThreadId, turnId: z.string() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ turnId }, { target }) {
      // A client that does not know the turn's id yet sends an empty one.
      await (await target.require().ensureSession()).commands.call("interrupt", turnId || null);
      return {};
    },
  }),

  "thread/compact/start": threadMethod({
    params: z.object({ threadId: ThreadId }),
    route: "owner",
    repeat: "recorded",
    async handle(_, { target, span }) {
      await takingInput(target).compact(span);
      return {};
    },
  }),

  "thread/inject_items": threadMethod({
    params: z.object({ threadId: ThreadId, items: z.array(ModelItem).min(1, "must not be empty") }),
    route: "owner",
    repeat: "recorded",
    async handle({ items }, { target }) {
      await (await target.require().ensureSession()).commands.call("inject", items);
      return {};
    },
  }),
};
