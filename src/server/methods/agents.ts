// Control of a subagent tree from outside. Each method acts on the subtree of the thread that it names.

import * as z from "zod";
import { SpawnOptions } from "../../protocol/agents.ts";
import { checkDynamicTools, DynamicTool } from "../../protocol/dynamic-tools.ts";
import { threadNotFound } from "../../protocol/errors.ts";
import type { TurnLimits } from "../../protocol/runtime.ts";
import { SettingsRequest } from "../../protocol/settings.ts";
import { ThreadId, type ThreadRecord } from "../../protocol/thread.ts";
import { WorkspaceOptions } from "../../protocol/workspaces.ts";
import { type Context, method, threadMethod } from "../method.ts";
import { attach, currentRecord } from "../thread-views.ts";

/** Node's timers overflow past 24 days. */
const MAX_TIMEOUT_SECS = 24 * 86_400;

const Target = z.object({ threadId: ThreadId });

export const ClientSpawn = SpawnOptions.extend({
  ...Target.shape,
  ...SettingsRequest.pick({ baseInstructions: true, developerInstructions: true, modelProvider: true, config: true })
    .shape,
  /** Without a folder, so that the child's own is checked against its parent's roots. */
  environments: z.array(z.strictObject({ environmentId: z.string() })).nullish(),
  dynamicTools: z.array(DynamicTool).nullish(),
  mailAnswers: z.boolean().optional(),
  setup: WorkspaceOptions.shape.setup,
  max_steps: z.int().positive().nullish(),
  timeout_secs: z.number().positive().max(MAX_TIMEOUT_SECS).nullish(),
  /** The parent's tool call on whose behalf the client spawns. The child's spans go under that call's. */
  callId: z.string().nullish(),
});

export const turnLimitsOf = ({
  max_steps,
  timeout_secs,
}: Pick<z.output<typeof ClientSpawn>, "max_steps" | "timeout_secs">): TurnLimits => ({
  ...(max_steps && { maxSteps: max_steps }),
  ...(timeout_secs && { timeoutMs: timeout_secs * 1000 }),
});

const recordOf = async (context: Context, threadId: string): Promise<ThreadRecord> =>
  context.threads.get(threadId)?.record ?? currentRecord(context, threadId, threadNotFound);

export const agentMethods = {
  // It must answer even while the thread's own mailbox is what is stuck.
  "heddle/tree/read": method({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    handle: async ({ threadId }, context) => ({
      agents: await context.agents.report(await recordOf(context, threadId)),
    }),
  }),

  "heddle/usage/read": method({
    params: Target.extend({ turnId: z.string().nullish() }),
    route: "owner",
    repeat: "idempotent",
    handle: async ({ threadId, turnId }, context) =>
      context.agents.usage(await recordOf(context, threadId), turnId ?? null),
  }),

  "heddle/tree/interrupt": threadMethod({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId }, context) {
      const { agents, target } = context;
      await agents.withSubtree(target, await recordOf(context, threadId), (subtree) => subtree.interrupt());
      return {};
    },
  }),

  "heddle/tree/continue": threadMethod({
    params: Target.extend({ exceptKeyed: z.boolean().optional() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ exceptKeyed }, context) {
      const { agents, target, span } = context;
      const thread = await target.resume();
      attach(context, thread);
      return {
        continued: await agents.withSubtree(target, thread.record, (subtree) => subtree.continue(span, exceptKeyed)),
      };
    },
  }),

  "heddle/tree/release": threadMethod({
    params: Target,
    route: "owner",
    repeat: "idempotent",
    handle(_, { agents, target: { loaded }, connection }) {
      if (loaded && agents.hasRunningDescendants(loaded)) return { released: false };
      loaded?.unwatch(connection);
      return { released: true };
    },
  }),

  "heddle/agent/spawn": threadMethod({
    params: ClientSpawn,
    route: "owner",
    repeat: "recorded",
    async handle({ threadId: _, callId, ...options }, { agents, threads, target, span }) {
      checkDynamicTools(options.dynamicTools ?? []);
      const parent = target.require();
      const { commands, spans } = await parent.ensureSession();
      const cause = (callId && spans?.ofCall(callId)) || span;
      const { threadId, path } = await agents.spawn(parent, {
        ...options,
        turnLimits: turnLimitsOf(options),
        span: cause,
      });
      commands.cast("noteActivity", "started", { threadId, path });
      return { threadId, path, task_name: path, branch: threads.get(threadId)?.record.agent?.worktree?.branch ?? null };
    },
  }),

  "heddle/agent/followup": threadMethod({
    params: Target.extend({ message: SpawnOptions.shape.message, expectedTurnId: z.string().nullish() }),
    route: "owner",
    repeat: "recorded",
    async handle({ threadId, message, expectedTurnId }, context) {
      const record = await recordOf(context, threadId);
      return { turn: await context.agents.assign(context.target, record, message, expectedTurnId ?? null) };
    },
  }),
};
