import {
  BUILT_IN_TOOLS,
  type ModelOverride,
  type RuntimeConfig,
  type ShellEnvironmentPolicy,
} from "../protocol/runtime.ts";
import type { ThreadSettings } from "../protocol/settings.ts";
import { agentLimitsOf } from "./agents.ts";
import { hooksForThread } from "./hooks.ts";
import { readNamedFile, userInstructionsOf } from "./instructions.ts";
import { configWarning } from "./layers.ts";
import { mcpServersOf } from "./mcp-servers.ts";
import { sandboxConfigOf } from "./permissions.ts";
import { findProject, type Project } from "./project.ts";
import { BUILT_IN_PROVIDERS, OPENAI_KEY_NAMES, providerOf } from "./providers.ts";
import { type Config, toMs } from "./schema.ts";
import { skillsOf } from "./skills.ts";
import type { Stack } from "./stack.ts";

function modelOverridesOf({ heddle }: Config): RuntimeConfig["modelOverrides"] {
  const overrides = new Map<string, ModelOverride>();
  for (const [model, table] of Object.entries(heddle?.models ?? {}))
    overrides.set(model, {
      toolStyle: table.tool_style,
      images: table.images,
      maxOutputTokens: table.max_output_tokens,
    });
  for (const [model, { input, cached_input = input, cache_write = input, output }] of Object.entries(
    heddle?.prices ?? {},
  ))
    overrides.set(model, {
      ...overrides.get(model),
      price: { input, cachedInput: cached_input, cacheWrite: cache_write, output },
    });
  return Object.fromEntries(overrides);
}

function shellEnvironmentOf(config: Config): ShellEnvironmentPolicy {
  const policy = config.shell_environment_policy ?? {};
  const filters = (effect: string): string[] =>
    Object.entries(policy.filters ?? {}).flatMap(([pattern, value]) => (value === effect ? [pattern] : []));
  const providers = [...Object.values(BUILT_IN_PROVIDERS), ...Object.values(config.model_providers ?? {})];
  const servers = Object.values(config.mcp_servers ?? {});
  const secretNames = [
    ...OPENAI_KEY_NAMES,
    ...providers.flatMap((provider) => provider.env_key ?? []),
    ...servers.flatMap((server) => server.bearer_token_env_var ?? []),
    ...[...providers, ...servers].flatMap((table) => Object.values(table.env_http_headers ?? {})),
  ];
  return {
    inherit: policy.inherit ?? "all",
    ignoreDefaultExcludes: policy.ignore_default_excludes ?? false,
    exclude: [...(policy.exclude ?? []), ...filters("exclude")],
    includeOnly: [...(policy.include_only ?? []), ...filters("include")],
    set: policy.set ?? {},
    secretNames: [...new Set(secretNames)],
  };
}

/** The project whose AGENTS.md and skills a thread reads: none without an environment, or if marked untrusted. */
export function readableProject(stack: Stack, folder: string | undefined): Project | null {
  if (folder === undefined) return null;
  const project = folder === stack.cwd ? stack.project : findProject(stack.reads, stack.home, folder, stack.config);
  return project.trust === "untrusted" ? null : project;
}

export async function runtimeOf(stack: Stack, settings: ThreadSettings): Promise<RuntimeConfig> {
  const { config } = stack;
  const project = readableProject(stack, settings.environments[0]?.cwd);
  const { skills, errors } = await skillsOf(stack, project, settings.capabilityRoots);
  for (const { path, message } of errors)
    stack.warnings.push(configWarning(`Ignoring the skill ${path}: ${message}`, null, path));
  return {
    builtInTools: config.heddle?.built_in_tools ?? BUILT_IN_TOOLS,
    provider: providerOf(stack, settings.modelProvider),
    contextWindow: config.model_context_window ?? null,
    autoCompactTokenLimit: config.model_auto_compact_token_limit ?? null,
    verbosity: config.model_verbosity ?? null,
    modelOverrides: modelOverridesOf(config),
    toolOutputTokenLimit: config.tool_output_token_limit ?? 10_000,
    turnLimits: {
      maxSteps: config.heddle?.max_steps,
      timeoutMs: config.heddle?.turn_timeout_secs && toMs(config.heddle.turn_timeout_secs),
    },
    compactPrompt: config.compact_prompt?.trim() || (readNamedFile(stack, "experimental_compact_prompt_file") ?? null),
    unloadDelayMs: toMs(config.thread_unload_delay_secs ?? 60),
    userInstructions: await userInstructionsOf(stack, project),
    shellEnvironment: shellEnvironmentOf(config),
    sandbox: sandboxConfigOf(stack),
    mcpServers: mcpServersOf(stack),
    hooks: hooksForThread(stack),
    skills: skills.filter(({ enabled }) => enabled).map(({ enabled: _, ...skill }) => skill),
    agents: agentLimitsOf(stack),
  };
}
