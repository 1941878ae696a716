// Jobs, their steps, and the keyed tasks that a job or a client's tool gives to subagents.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import type { Connection } from "../../../actors/clients/connection.ts";
import type { LoadedThread } from "../../../actors/thread/contract.ts";
import { checkDynamicTools } from "../../protocol/dynamic-tools.ts";
import { HeddleError, invalidRequest } from "../../protocol/errors.ts";
import { JobName, jobNameOf, jobSource, Key } from "../../protocol/jobs.ts";
import type { ThreadConfig } from "../../protocol/runtime.ts";
import { ThreadId } from "../../protocol/thread.ts";
import { jobIdOf } from "../../support/job-id.ts";
import { checkSettings, Overrides } from "../loading.ts";
import { type Context, method, type ThreadContext } from "../method.ts";
import { attach, refuseEphemeral } from "../thread-views.ts";
import { ClientSpawn, turnLimitsOf } from "./agents.ts";

const Open = Overrides.extend({ name: JobName });
const Step = z.object({ threadId: ThreadId, key: Key });
const KeyedTask = Step.extend({ fingerprint: z.string().max(128), heldByCall: z.string().nullish() });

/** The client that runs each loaded job, for as long as it stays subscribed. */
const runners = new WeakMap<LoadedThread, Connection>();

const runElsewhere = (name: string | null): HeddleError =>
  new HeddleError("already_running", `Another process is running the job ${name}. Wait for it to end, or stop it.`);

function takeJob(job: LoadedThread, { connection }: Context): void {
  const runner = runners.get(job);
  if (runner && runner !== connection && job.watchers.has(runner)) throw runElsewhere(jobNameOf(job.record.source));
  runners.set(job, connection);
}

function requireJob(threadId: string, context: Context): void {
  const job = context.threads.require(threadId);
  if (jobNameOf(job.record.source) === null) throw invalidRequest(`thread ${threadId} is no job`);
  takeJob(job, context);
}

async function loadJob(name: string, config: ThreadConfig, context: ThreadContext): Promise<LoadedThread> {
  const { target, threads, store, agents, connection, span } = context;
  const { loaded } = target;
  if (loaded) {
    takeJob(loaded, context);
    if (isDeepStrictEqual(loaded.config.settings, config.settings)) return target.resume();
    if (loaded.watchers.has(connection) && agents.hasRunningDescendants(loaded))
      throw invalidRequest(`The job ${name} is at work with other options. Open it again when its agents have ended.`);
    await loaded.unload();
  }
  try {
    if (await store.read(target.id)) return await target.resume(async () => config, { span });
    const terms = { reservedId: target.id, source: jobSource(name), clientName: connection.info?.name, span };
    return await threads.create(async () => ({ ...terms, config, history: { type: "new" } }));
  } catch (error) {
    const isTaken = error instanceof HeddleError && /already (has an active writer|running)/.test(error.message);
    throw isTaken ? runElsewhere(name) : error;
  }
}

export const jobMethods = {
  "heddle/job/open": {
    ...method({
      params: Open,
      route: async ({ name }) => jobIdOf(name),
      repeat: "idempotent",
      async handle({ name, ...request }, context) {
        checkSettings(request);
        // What was stored is left out, so the job has the settings that its program gives it now.
        const usual = await context.configs.resolve(request, {});
        // A job has no model, so its own sandbox is only the most that its program may give an agent.
        // A profile that the user wrote may deny paths, so it is never replaced.
        const { sandbox, permissionProfile } = usual.settings;
        const isChosen = request.sandbox ?? request.permissions ?? permissionProfile?.id.startsWith(":") === false;
        const widens = !isChosen && sandbox.type === "readOnly";
        const config = widens ? await context.configs.resolve({ ...request, sandbox: "workspace-write" }, {}) : usual;
        const job = await loadJob(name, config, context as ThreadContext);
        takeJob(job, context);
        attach(context, job);
        context.afterReply(() => {
          for (const { method, params } of config.warnings)
            context.connection.notify(method, method === "warning" ? { ...params, threadId: job.id } : params);
        });
        return {
          threadId: job.id,
          cwd: config.settings.cwd,
          maxRunning: config.runtime.agents.maxRunning,
          readOnlyByDefault: widens,
        };
      },
    }),
    mailbox: ({ name }: z.output<typeof Open>): string => jobIdOf(name),
  },

  "heddle/job/list": method({
    params: z.object({}).nullish(),
    route: "anyNode",
    handle: async (_, { store }) => ({ data: await store.jobs() }),
  }),

  "heddle/step/read": method({
    params: Step,
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, key }, context) {
      requireJob(threadId, context);
      return { result: await context.store.readStep(threadId, key) };
    },
  }),

  "heddle/step/save": method({
    params: Step.extend({ result: z.string() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, key, result }, context) {
      requireJob(threadId, context);
      await context.store.saveStep(threadId, key, result);
      return {};
    },
  }),

  "heddle/task/find": method({
    params: KeyedTask,
    route: "owner",
    repeat: "idempotent",
    handle: async ({ threadId: ownerId, key, fingerprint, heldByCall }, { agents }) => ({
      task: await agents.tasks.find({ ownerId, key, fingerprint, callId: heldByCall ?? null }),
    }),
  }),

  // It enters no mailbox of its owner's, so that the spawns of a burst share their commits.
  "heddle/task/run": method({
    params: ClientSpawn.extend({ ...KeyedTask.shape, attempt: z.int().positive(), agentId: ThreadId.nullish() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId: ownerId, key, fingerprint, attempt, heldByCall, callId, ...options }, context) {
      checkDynamicTools(options.dynamicTools ?? []);
      refuseEphemeral(context, ownerId, "keys");
      const { agents, threads } = context;
      const owner = threads.get(ownerId) ?? (await threads.enqueue(ownerId, (target) => target.resume()));
      const span = (callId && owner.session?.spans?.ofCall(callId)) || context.span;
      const task = { ownerId, key, fingerprint, attempt, callId: heldByCall ?? null };
      const state = await agents.tasks.run(owner, { ...options, turnLimits: turnLimitsOf(options), span, task });
      const { threadId, path } = state.task;
      if (owner.lastTurnId !== null && !options.agentId)
        threads.enqueueInBackground(ownerId, ({ loaded }) =>
          loaded?.session?.commands.cast("noteActivity", "started", { threadId, path }),
        );
      return state;
    },
  }),
};
