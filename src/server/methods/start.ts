import * as z from "zod";
import type { SpawnRequest } from "../../../actors/thread/spawn-request.ts";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import { configView } from "../../protocol/settings-view.ts";
import { HistoryMode } from "../../protocol/thread.ts";
import { WorkspaceOptions, wantsWorktree } from "../../protocol/workspaces.ts";
import { checkSettings, configuring, Overrides } from "../loading.ts";
import { method } from "../method.ts";
import { attach, viewOf } from "../thread-views.ts";

const Start = Overrides.extend({
  ...WorkspaceOptions.shape,
  dynamicTools: z.array(DynamicTool).nullish(),
  ephemeral: z.boolean().nullish(),
  historyMode: HistoryMode.nullish(),
  sessionStartSource: z.enum(["startup", "clear"]).nullish(),
  threadSource: z.string().nullish(),
  serviceName: z.string().nullish(),
  projectId: z.string().min(1, "must not be empty").nullish(),
  experimentalRawEvents: z.boolean().nullish(),
});

export const startMethods = {
  "thread/start": method({
    params: Start,
    experimental: [
      "allowProviderModelFallback",
      "dynamicTools",
      "environments",
      "experimentalRawEvents",
      "historyMode",
      "permissions",
      "projectId",
      "runtimeWorkspaceRoots",
      "selectedCapabilityRoots",
    ],
    route: "newTree",
    repeat: "findThread",
    async handle(params, context) {
      const { threads, store, clients, connection } = context;
      const { ephemeral, historyMode, threadSource, serviceName, projectId } = params;
      checkSettings(params);
      const { configure, warn } = configuring(params, context);
      const prepare = async (): Promise<SpawnRequest> => {
        const config = await configure();
        if (projectId && !(await store.readProject(projectId))) throw invalidRequest(`project not found: ${projectId}`);
        return {
          history: { type: params.sessionStartSource === "clear" ? "cleared" : "new" },
          config,
          reservedId: context.reservedId,
          ephemeral,
          historyMode,
          threadSource,
          serviceName,
          projectId,
          clientName: connection.info?.name,
          rawEvents: params.experimentalRawEvents,
          span: context.span,
        };
      };
      const thread = await (wantsWorktree(params)
        ? context.agents.workspaces.startRoot(prepare, params)
        : threads.create(prepare));
      attach(context, thread);
      const view = viewOf(context, thread.record);
      context.afterReply(() => {
        clients.broadcast("thread/started", { thread: view });
        warn(thread.id);
      });
      return { thread: view, ...configView(thread.config) };
    },
  }),
};
