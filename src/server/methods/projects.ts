import { isAbsolute, resolve } from "node:path";
import * as z from "zod";
import { HeddleError, invalidParams } from "../../protocol/errors.ts";
import { pageFields } from "../../protocol/paging.ts";
import type { Project, ProjectFields } from "../../store/store.ts";
import { uuid } from "../../support/uuid.ts";
import { type Context, method } from "../method.ts";

const Fields = z.object({
  name: z.string().trim(),
  roots: z.array(
    z.object({
      path: z
        .string()
        .refine(isAbsolute, "must be an absolute path")
        .transform((path) => resolve(path)),
    }),
  ),
  metadata: z.record(z.string(), z.string()).nullish(),
});
const Create = Fields.extend({ idempotencyKey: z.string() });
const Target = z.object({ projectId: z.string() });

function check({ name, roots }: Partial<ProjectFields>): void {
  if (name === "") throw invalidParams("project name must not be empty");
  const duplicate = roots?.find(({ path }, index) => roots.findIndex((other) => other.path === path) < index);
  if (duplicate) throw invalidParams(`duplicate project root: ${duplicate.path}`);
}

function announce(
  { clients }: Context,
  projectId: string,
  changeType: "created" | "updated" | "deleted",
  threadIds: string[] = [],
): void {
  clients.broadcast("project/changed", { projectId, changeType });
  for (const threadId of threadIds) {
    clients.broadcast("thread/project/updated", {
      threadId,
      projectId: changeType === "deleted" ? null : projectId,
    });
  }
}

async function create(
  params: z.output<typeof Create>,
  threadIds: string[],
  context: Context,
): Promise<{ project: Project }> {
  const { name, roots, metadata, idempotencyKey } = params;
  check({ name, roots });
  if (idempotencyKey.trim() === "") throw invalidParams("idempotencyKey must not be empty");
  if (new Set(threadIds).size < threadIds.length) throw invalidParams("duplicate thread id in threads");
  const fields = { id: uuid(), name, roots, metadata: metadata ?? {} };
  const { project, created } = await context.store.createProject(fields, idempotencyKey, threadIds);
  if (created) announce(context, project.id, "created", threadIds);
  return { project };
}

export const projectMethods = {
  "project/create": method({
    params: Create,
    experimental: true,
    route: "anyNode",
    handle: (params, context) => create(params, [], context),
  }),

  "project/import": method({
    params: Create.extend({ threads: z.array(z.string()).nullish() }),
    experimental: true,
    route: "anyNode",
    handle: (params, context) => create(params, params.threads ?? [], context),
  }),

  "project/read": method({
    params: Target,
    experimental: true,
    route: "anyNode",
    async handle({ projectId }, { store }) {
      const project = await store.readProject(projectId);
      if (!project) throw invalidParams(`project not found: ${projectId}`);
      return { project };
    },
  }),

  "project/list": method({
    params: z.object({ ...pageFields, sortKey: z.enum(["position", "recencyAt"]).nullish() }),
    experimental: true,
    route: "anyNode",
    async handle(query, { store }) {
      const { data, nextCursor } = await store.listProjects(query).catch((error: unknown) => {
        throw error instanceof HeddleError && error.code === "invalid_request" ? invalidParams(error.message) : error;
      });
      return { data, nextCursor };
    },
  }),

  "project/update": method({
    params: Target.extend({
      name: Fields.shape.name.nullish(),
      roots: Fields.shape.roots.nullish(),
      metadata: Fields.shape.metadata,
    }),
    experimental: true,
    route: "anyNode",
    async handle({ projectId, name, roots, metadata }, context) {
      const fields = { name: name ?? undefined, roots: roots ?? undefined, metadata: metadata ?? undefined };
      check(fields);
      const { project, changed } = await context.store.updateProject(projectId, fields);
      if (changed) announce(context, projectId, "updated");
      return { project };
    },
  }),

  "project/move": method({
    params: Target.extend({ beforeProjectId: z.string().nullish() }),
    experimental: true,
    route: "anyNode",
    async handle({ projectId, beforeProjectId }, context) {
      const { changed } = await context.store.moveProject(projectId, beforeProjectId ?? null);
      if (changed) announce(context, projectId, "updated");
      return {};
    },
  }),

  "project/delete": method({
    params: Target,
    experimental: true,
    route: "anyNode",
    async handle({ projectId }, context) {
      announce(context, projectId, "deleted", await context.store.deleteProject(projectId));
      return {};
    },
  }),
};
