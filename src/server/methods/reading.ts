// The methods that read threads. None of them loads one.
import { resolve } from "node:path";
import * as z from "zod";
import { invalidParams, invalidRequest, threadNotLoaded } from "../../protocol/errors.ts";
import { ItemsView } from "../../protocol/items.ts";
import { pageFields } from "../../protocol/paging.ts";
import { SourceKind, ThreadId } from "../../protocol/thread.ts";
import type { ThreadQuery } from "../../store/store.ts";
import { method, threadMethod } from "../method.ts";
import { allTurns, currentRecord, refuseEphemeral, storedRecord, turnsPage, viewOf, viewsOf } from "../thread-views.ts";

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
  "thread/read": threadMethod({
    params: z.object({ threadId: ThreadId, includeTurns: z.boolean().nullish() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, includeTurns }, context) {
      if (includeTurns) refuseEphemeral(context, threadId, "includeTurns");
      const record = await currentRecord(context, threadId);
      return { thread: viewOf(context, record, includeTurns ? await allTurns(context, record) : []) };
    },
  }),

  "thread/list": method({
    params: List,
    experimental: ["ancestorThreadId", "parentThreadId", "projectId"],
    route: "anyNode",
    async handle(params, context) {
      const { store, configs } = context;
      const { projectId, parentThreadId, ancestorThreadId, cwd } = params;
      if (params.originators?.length) throw invalidParams("filtering by originators is not supported");
      if (parentThreadId && ancestorThreadId)
        throw invalidRequest("`parentThreadId` cannot be combined with `ancestorThreadId`");
      if (projectId != null && !(await store.readProject(projectId)))
        throw invalidParams(`project not found: ${projectId}`);
      const related = Boolean(parentThreadId ?? ancestorThreadId);
      const page = await store.list({
        ...queryOf(params, related ? [] : INTERACTIVE),
        modelProviders: params.modelProviders ?? (related ? [] : [configs.defaultProviderId()]),
        cwds: cwd == null ? null : [cwd].flat().map((folder) => resolve(configs.sources.cwd, folder)),
        title: params.searchTerm,
        // Heddle has no sections, so no thread is in one.
        includedThreadIds: params.sectionId ? [] : idsOf("includedThreadIds", params.includedThreadIds),
        excludedThreadIds: idsOf("excludedThreadIds", params.excludedThreadIds),
      });
      return { ...page, data: await viewsOf(context, page.data) };
    },
  }),

  "thread/search": method({
    params: Search.extend({ searchTerm: z.string().trim().min(1, "must not be empty") }),
    experimental: true,
    route: "anyNode",
    async handle(params, context) {
      const page = await context.store.search(params.searchTerm, queryOf(params));
      const views = await viewsOf(
        context,
        page.data.map(({ thread }) => thread),
      );
      return { ...page, data: views.map((thread, index) => ({ thread, snippet: page.data[index]?.snippet ?? "" })) };
    },
  }),

  "thread/loaded/list": method({
    params: z.object({ cursor: z.guid("invalid cursor").nullish(), limit: pageFields.limit }),
    route: "anyNode",
    async handle({ cursor, limit }, { nodes }) {
      const size = limit == null ? null : Math.max(limit, 1);
      const ids = await nodes.loadedIds({ after: cursor ?? "", limit: size && size + 1 });
      const data = ids.slice(0, size ?? undefined);
      return { data, nextCursor: (data.length < ids.length && data.at(-1)) || null };
    },
  }),

  "thread/turns/list": threadMethod({
    params: z.object({ threadId: ThreadId, ...pageFields, itemsView: ItemsView.nullish() }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId, ...query }, context) {
      await storedRecord(context, threadId, "thread/turns/list", threadNotLoaded);
      return turnsPage(context, threadId, query);
    },
  }),

  "thread/items/list": threadMethod({
    params: z.object({
      threadId: ThreadId,
      turnId: z.string().nullish(),
      ...pageFields,
      cursor: z.union([z.string(), z.object({ type: z.literal("item"), itemId: z.string() })]).nullish(),
    }),
    route: "owner",
    repeat: "idempotent",
    handle({ threadId, cursor, ...query }, context) {
      refuseEphemeral(context, threadId, "thread/items/list");
      return context.store.items(
        threadId,
        typeof cursor === "object" && cursor ? { ...query, pastItemId: cursor.itemId } : { ...query, cursor },
      );
    },
  }),

  "heddle/thread/export": threadMethod({
    params: z.object({ threadId: ThreadId }),
    route: "owner",
    repeat: "idempotent",
    async handle({ threadId }, context) {
      refuseEphemeral(context, threadId, "export");
      const { exportRollout } = await import("../../store/rollout/export.ts");
      return { path: await exportRollout(context.store, context.home, threadId) };
    },
  }),
};
