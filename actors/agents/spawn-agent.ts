// Spawning a subagent: what it inherits, what it may change, and its way through the one creation path.

import { isDeepStrictEqual } from "node:util";
import { composeMail } from "../../src/model/conversation/mail.ts";
import { ROOT_PATH, type SpawnOptions } from "../../src/protocol/agents.ts";
import { invalidRequest } from "../../src/protocol/errors.ts";
import type { TaskClaim } from "../../src/protocol/jobs.ts";
import type { AgentRole, ThreadConfig } from "../../src/protocol/runtime.ts";
import type { SettingsRequest } from "../../src/protocol/settings.ts";
import type { AgentTerms } from "../../src/protocol/thread.ts";
import { type WorkspaceOptions, wantsWorktree } from "../../src/protocol/workspaces.ts";
import { ignore } from "../../src/support/deferred.ts";
import type { Span } from "../../src/tracing/span.ts";
import type { LoadedThread } from "../thread/contract.ts";
import { forkedHistory } from "../thread/creation.ts";
import type { InitialHistory, SpawnRequest } from "../thread/spawn-request.ts";
import type { AgentNode, AgentTree } from "./agent-tree.ts";
import type { AgentServices } from "./services.ts";
import { Workspaces } from "./workspaces.ts";

/** A client may also say what a model may not: the child's own instructions, tools, provider, environments and config. */
export type ClientSpawnOptions = SpawnOptions &
  Pick<AgentTerms, "turnLimits" | "mailAnswers"> &
  WorkspaceOptions &
  Pick<
    SettingsRequest,
    "baseInstructions" | "developerInstructions" | "dynamicTools" | "modelProvider" | "environments" | "config"
  > & {
    span?: Span;
    task?: TaskClaim;
  };

function roleOf({ limits }: AgentTree, name: string | null | undefined): AgentRole | null {
  if (!name) return null;
  if (Object.hasOwn(limits.roles, name)) return limits.roles[name] as AgentRole;
  throw invalidRequest(
    `There is no agent_type ${name}. Configured: ${Object.keys(limits.roles).join(", ") || "none"}.`,
  );
}

/** The parent's config, but for the model and the instructions that the options or the role choose. */
async function withChoices(
  services: AgentServices,
  config: ThreadConfig,
  options: ClientSpawnOptions,
  role: AgentRole | null,
): Promise<ThreadConfig> {
  const { baseInstructions, dynamicTools, environments } = options;
  const added = options.developerInstructions ?? role?.instructions;
  const request: SettingsRequest = {
    model: options.model ?? role?.model,
    modelProvider: options.modelProvider ?? role?.modelProvider,
    effort: options.reasoning_effort ?? role?.effort,
    developerInstructions: added && [config.settings.developerInstructions, added].filter(Boolean).join("\n\n"),
    baseInstructions,
    dynamicTools,
    environments,
    config: options.config,
  };
  if (Object.values(request).every((value) => value == null)) return config;
  const { settings, runtime } = await services.configs.resolve(request, config.settings);
  const changesRuntime =
    Object.keys(options.config ?? {}).length > 0 ||
    settings.environments.length !== config.settings.environments.length;
  if (changesRuntime) return { settings, runtime };
  return { settings, runtime: { ...config.runtime, provider: runtime.provider } };
}

/** Gives the child its folder and sandbox, never wider than the parent's. A worktree is noted on the node at once. */
async function confine(
  services: AgentServices,
  node: AgentNode,
  config: ThreadConfig,
  options: ClientSpawnOptions,
): Promise<ThreadConfig> {
  const { narrowSandbox } = await import("../../src/environment/local/sandbox/narrow.ts");
  const sandbox = options.sandbox ?? undefined;
  const settings = narrowSandbox(
    config,
    { cwd: options.cwd ?? undefined, sandbox, restrict: options.restrict ?? undefined },
    services.home,
  );
  // Equal settings stay one object, which a thousand children then share.
  if (!wantsWorktree(options)) return isDeepStrictEqual(settings, config.settings) ? config : { ...config, settings };
  const { id, path, ancestors } = node;
  const tenant = {
    id,
    sessionId: ancestors.at(-1)?.id ?? id,
    name: path.slice(ROOT_PATH.length + 1),
    config: { ...config, settings },
  };
  const moved = await new Workspaces(services).make(tenant, options, ancestors);
  node.worktree = moved.worktree;
  return moved.config;
}

async function historyFrom(
  services: AgentServices,
  parent: LoadedThread,
  { fork_turns }: SpawnOptions,
): Promise<InitialHistory> {
  if (fork_turns === "none") return { type: "new" };
  if (!parent.record.ephemeral)
    return forkedHistory(services.store, parent.record, await services.store.forkPoint(parent.id, { type: "now" }));
  return {
    type: "forked",
    source: parent.record,
    snapshot: (await parent.session?.commands.call("snapshot", true)) ?? [],
  };
}

async function requestFor(
  services: AgentServices,
  tree: AgentTree,
  parent: LoadedThread,
  node: AgentNode,
  options: ClientSpawnOptions,
): Promise<SpawnRequest> {
  const { mcpReloads } = parent;
  const role = roleOf(tree, node.role);
  const chosen = await withChoices(services, parent.config, options, role);
  const config = await confine(services, node, chosen, {
    ...options,
    sandbox: options.sandbox ?? role?.sandbox,
  });
  const origin = {
    parent_thread_id: parent.id,
    depth: node.ancestors.length,
    agent_path: node.path,
    agent_nickname: options.task_name,
    agent_role: node.role,
  };
  return {
    config,
    mcpReloads,
    parent: parent.record,
    history: await historyFrom(services, parent, options),
    reservedId: node.id,
    span: options.span,
    source: { subAgent: { thread_spawn: origin } },
    agent: {
      tokenBudget: node.tokenBudget,
      outputSchema: options.output_schema ?? null,
      worktree: node.worktree,
      mailAnswers: options.mailAnswers,
      turnLimits: options.turnLimits,
    },
    placement: tree.placementOf(node),
    // The task is committed with the thread and its edge, so a crash cannot leave a child with nothing to do.
    inbox: [
      { ...composeMail("NEW_TASK", node.ancestors[0]?.path ?? "", node.path, options.message), task: options.task },
    ],
  };
}

export async function spawnAgent(
  services: AgentServices,
  tree: AgentTree,
  parent: LoadedThread,
  options: ClientSpawnOptions,
): Promise<AgentNode> {
  const terms = {
    id: services.newId(),
    role: options.agent_type ?? null,
    tokenBudget: options.token_budget ?? null,
  };
  const node = tree.reserve(tree.nodes.get(parent.id) as AgentNode, options.task_name, terms);
  const created = services.threads
    .create(() => requestFor(services, tree, parent, node, options))
    .then(
      ({ id }) => services.threads.enqueueInBackground(id, ({ loaded }) => loaded?.continueTurn(options.span)),
      async (error: unknown) => {
        tree.remove(node);
        await new Workspaces(services).free([node]);
        throw error;
      },
    );
  // A failure goes to the caller, just below.
  node.spawning = created.catch(ignore).then(() => {
    node.spawning = null;
  });
  await created;
  if (node.worktree) await new Workspaces(services).keep({ id: node.id, ephemeral: parent.record.ephemeral });
  return node;
}
