// What thread/start, thread/resume and thread/fork have in common.

import * as z from "zod";
import type { Configure, LoadedThread } from "../../actors/thread/contract.ts";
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

/** Refuses bad settings before any work is done for them. */
export function checkSettings({ sandbox, permissions, dynamicTools }: SettingsRequest): void {
  if (sandbox && permissions != null) throw invalidRequest("`permissions` cannot be combined with `sandbox`");
  checkDynamicTools(dynamicTools ?? []);
}

/** Resolves a config, and sends its warnings once the thread has been announced. */
export function configuring(
  params: SettingsRequest,
  { configs, connection }: Context,
): { configure: Configure; warn(threadId: string): void } {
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
  { id: threadId, lastTurnId: turnId }: LoadedThread,
  { usage }: ThreadRecord,
): void {
  if (usage && turnId) connection.notify("thread/tokenUsage/updated", { threadId, turnId, tokenUsage: usage });
}

/** The thread that a request names, as far as that is known without reading a file. */
export const namedThread = ({ threadId, path }: Source, { home }: Pick<Services, "home">): string =>
  (path && threadIdOfPath(home, path)) || threadId.toLowerCase();

/** The id of the thread that a request names. A rollout that the store lacks is read in. */
export async function locateSource(
  { threadId, path }: Source,
  { home, store }: Pick<Services, "home" | "store">,
): Promise<string> {
  if (!path) {
    const { data, error } = ThreadId.safeParse(threadId);
    if (error) throw invalidRequest(describeIssues(error));
    return data;
  }
  const exported = threadIdOfPath(home, path);
  if (exported && (await store.read(exported))) return exported;
  const { importRollout } = await import("../store/rollout/import-rollout.ts");
  return importRollout(store, path);
}
