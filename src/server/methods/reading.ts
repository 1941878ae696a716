// The methods that read threads. None of them loads one.
import { resolve } from "node:path";
import * as z from "zod";
import { invalidParams, invalidRequest, threadNotLoaded } from "../../protocol/errors.ts";
import { ItemsView } from "../../protocol/items.ts";
import { pageFields } from "../../protocol/paging.ts";
import { SourceKind, ThreadId } from "../../protocol/thread.ts";
import type { ThreadQuery } from "../../store/store.ts";
import { method } from "../method.ts";
import { allTurns, currentRecord, refuseEphemeral, storedRecord, turnsPage, viewOf } from "../thread-views.ts";

const Search = z.object({
  ...pageFields,
  sortKey: z.enum(["created_at", "updated_at", "recency_at", "section_position"]).nullish(),
  archived: z.boolean().nullish(),
  sourceKinds: z.array(SourceKind).nullish(),
});

const strings = z.array(z.string()).nullish();

const List = Search.extend({
  modelProviders: strings,
  includedThreadIds: strings,
  excludedThreadIds: strings,
  originators: strings,
  cwd: z.union([z.string(), z.array(z.string())]).nullish(),
  searchTerm: z.string().nullish(),
  projectId: z.string().nullish(),
  sectionId: z.string().nullish(),
  parentThreadId: ThreadId.nullish(),
  ancestorThreadId: ThreadId.nullish(),
});

/** A list that names no source leaves out subagents and the threads of `heddle exec`. */
const INTERACTIVE: SourceKind[] = ["cli", "vscode", "appServer", "unknown"];

const queryOf = ({ sortKey, sourceKinds, ...rest }: z.output<typeof Search>, usual = INTERACTIVE): ThreadQuery => ({
  ...rest,
  sortKey: sortKey === "section_position" ? "recency_at" : sortKey,
  sourceKinds: sourceKinds?.length ? sourceKinds : usual,
});

function idsOf(field: string, ids: string[] | null | undefined): string[] | undefined {
  const { data, error } = z
    .array(ThreadId)
    .optional()
    .safeParse(ids ?? undefined);
  if (error) throw invalidParams(`${field} holds an invalid thread id`);
  return data;
}

export const readingMethods = {
  "thread/read": method({
    params: z.object({ threadId: ThreadId, includeTurns: z.boolean().nullish() }),
    async handle({ threadId, includeTurns }, context) {
      const { manager } = context;
      if (includeTurns) refuseEphemeral(manager, threadId, "includeTurns");
      const record = await currentRecord(manager, threadId);
      return { thread: viewOf(manager, record, includeTurns ? await allTurns(context, record) : []) };
    },
  }),

  "thread/list": method({
    params: List,
    experimental: ["ancestorThreadId", "parentThreadId", "projectId"],
    async handle(params, { manager, configs }) {
      const { projectId, parentThreadId, ancestorThreadId, cwd } = params;
      if (params.originators?.length) throw invalidParams("filtering by originators is not supported");
      if (parentThreadId && ancestorThreadId)
        throw invalidRequest("`parentThreadId` cannot be combined with `ancestorThreadId`");
      if (projectId != null && !(await manager.store.readProject(projectId)))
        throw invalidParams(`project not found: ${projectId}`);
      const related = Boolean(parentThreadId ?? ancestorThreadId);
      const page = await manager.store.list({
        ...queryOf(params, related ? [] : INTERACTIVE),
        modelProviders: params.modelProviders ?? (related ? [] : [configs.defaultProviderId()]),
        cwds: cwd == null ? null : [cwd].flat().map((folder) => resolve(configs.sources.cwd, folder)),
        title: params.searchTerm,
        // Heddle has no sections, so no thread is in one.
        includedThreadIds: params.sectionId ? [] : idsOf("includedThreadIds", params.includedThreadIds),
        excludedThreadIds: idsOf("excludedThreadIds", params.excludedThreadIds),
      });
      return { ...page, data: page.data.map((thread) => viewOf(manager, thread)) };
    },
  }),

  "thread/search": method({
    params: Search.extend({ searchTerm: z.string().trim().min(1, "must not be empty") }),
    experimental: true,
    async handle(params, { manager }) {
      const page = await manager.store.search(params.searchTerm, queryOf(params));
      return { ...page, data: page.data.map(({ thread, snippet }) => ({ thread: viewOf(manager, thread), snippet })) };
    },
  }),

  "thread/loaded/list": method({
    params: z.object({ cursor: z.guid("invalid cursor").nullish(), limit: pageFields.limit }),
    handle({ cursor, limit }, { manager }) {
      const ids = [...manager.threads.keys()].filter((id) => id > (cursor ?? "") && manager.get(id)).sort();
      const data = ids.slice(0, Math.max(limit ?? ids.length, 1));
      return { data, nextCursor: (data.length < ids.length && data.at(-1)) || null };
    },
  }),

  "thread/turns/list": method({
    params: z.object({ threadId: ThreadId, ...pageFields, itemsView: ItemsView.nullish() }),
    async handle({ threadId, ...query }, { manager }) {
      await storedRecord(manager, threadId, "thread/turns/list", threadNotLoaded);
      return turnsPage(manager, threadId, query);
    },
  }),

  "thread/items/list": method({
    params: z.object({
      threadId: ThreadId,
      turnId: z.string().nullish(),
      ...pageFields,
      cursor: z.union([z.string(), z.object({ type: z.literal("item"), itemId: z.string() })]).nullish(),
    }),
    handle({ threadId, cursor, ...query }, { manager }) {
      refuseEphemeral(manager, threadId, "thread/items/list");
      return manager.store.items(
        threadId,
        typeof cursor === "object" && cursor ? { ...query, pastItemId: cursor.itemId } : { ...query, cursor },
      );
    },
  }),

  "heddle/thread/export": method({
    params: z.object({ threadId: ThreadId }),
    async handle({ threadId }, { manager }) {
      refuseEphemeral(manager, threadId, "export");
      const { exportRollout } = await import("../../store/rollout/export.ts");
      return { path: await exportRollout(manager.store, manager.home, threadId) };
    },
  }),
};
