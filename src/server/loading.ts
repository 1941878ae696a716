// What thread/start, thread/resume and thread/fork have in common.
import * as z from "zod";
import type { LiveThread } from "../../actors/manager/live-thread.ts";
import type { Configure } from "../../actors/manager/loading.ts";
import { checkDynamicTools } from "../protocol/dynamic-tools.ts";
import { describeIssues, invalidRequest } from "../protocol/errors.ts";
import { SettingsRequest } from "../protocol/settings.ts";
import { ThreadId, type ThreadRecord } from "../protocol/thread.ts";
import { threadIdOfPath } from "../store/rollout/path.ts";
import type { Context, Services } from "./method.ts";

export const Overrides = SettingsRequest.omit({ effort: true, summary: true, sandboxPolicy: true });

/** A thread is named by its id or, which outranks it, by the path of a rollout. */
export const Source = Overrides.extend({
  threadId: z.string(),
  path: z.string().nullish(),
  excludeTurns: z.boolean().nullish(),
});
export type Source = z.output<typeof Source>;

/** Resolves a config, and sends its warnings once the thread has been announced. */
export function configuring(
  params: SettingsRequest,
  { configs, connection }: Context,
): { configure: Configure; warn(threadId: string): void } {
  if (params.sandbox && params.permissions != null)
    throw invalidRequest("`permissions` cannot be combined with `sandbox`");
  checkDynamicTools(params.dynamicTools ?? []);
  let warnings: { method: string; params: object }[] = [];
  return {
    async configure(stored) {
      const config = await configs.resolve(params, stored);
      warnings = config.warnings;
      return config;
    },
    warn(threadId) {
      for (const { method, params } of warnings)
        connection.notify(method, method === "warning" ? { ...params, threadId } : params);
    },
  };
}

export function sendUsage(
  { connection }: Context,
  { id: threadId, lastTurnId: turnId }: LiveThread,
  { usage }: ThreadRecord,
): void {
  if (usage && turnId) connection.notify("thread/tokenUsage/updated", { threadId, turnId, tokenUsage: usage });
}

export const queueOf = ({ threadId, path }: Source, { manager }: Services): string =>
  (path && threadIdOfPath(manager.home, path)) || threadId.toLowerCase();

/** Runs `work` in the queue of the thread that the request names, reading in a rollout if the store lacks it. */
export async function withSource<Result>(
  source: Source,
  context: Context,
  work: (threadId: string) => Promise<Result>,
): Promise<Result> {
  const { manager } = context;
  const held = queueOf(source, context);
  if (!source.path) {
    const { data, error } = ThreadId.safeParse(source.threadId);
    if (error) throw invalidRequest(describeIssues(error));
    return work(data);
  }
  if (threadIdOfPath(manager.home, source.path) && (await manager.store.read(held))) return work(held);
  const { importRollout } = await import("../store/rollout/import-rollout.ts");
  const threadId = await importRollout(manager.store, source.path);
  return threadId === held ? work(held) : manager.queue.run(threadId, () => work(threadId));
}
