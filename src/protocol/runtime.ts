// What config files and the disk add to a thread's settings. It is resolved at each load, and never stored.
import type { SandboxMode } from "./sandbox-mode.ts";
import type { SandboxConfig } from "./sandbox-rules.ts";
import type { ThreadSettings } from "./settings.ts";
import type { Price } from "./usage.ts";

/** A program that prints a provider's key. */
export interface AuthCommand {
  command: string;
  args: string[];
  cwd: string;
  timeoutMs: number;
  /** Zero keeps a key until it is refused. */
  refreshIntervalMs: number;
}

export interface Provider {
  id: string;
  name: string;
  wireApi: "responses" | "chat" | "anthropic";
  baseUrl: string;
  /** The variable that holds the key. It is read when a request is sent. */
  envKey: string | null;
  bearerToken: string | null;
  auth: AuthCommand | null;
  headers: Record<string, string>;
  /** Header name to variable name. */
  envHeaders: Record<string, string>;
  queryParams: Record<string, string>;
  requestMaxRetries: number;
  streamMaxRetries: number;
  streamIdleTimeoutMs: number;
}

export interface ShellEnvironmentPolicy {
  inherit: "all" | "core" | "none";
  /** True only when the user asks that commands see keys and tokens. */
  ignoreDefaultExcludes: boolean;
  /** Case-insensitive globs. */
  exclude: string[];
  includeOnly: string[];
  set: Record<string, string>;
  /** Variables that the config names as holding a provider's or MCP server's secret. */
  secretNames: string[];
}

export interface McpServerConfig {
  name: string;
  transport:
    | { type: "stdio"; command: string; args: string[]; env: Record<string, string>; envVars: string[]; cwd: string }
    | {
        type: "http";
        url: string;
        bearerTokenEnvVar: string | null;
        headers: Record<string, string>;
        envHeaders: Record<string, string>;
      };
  required: boolean;
  /** One process serves every thread, in place of one for each. */
  shared: boolean;
  startupTimeoutMs: number;
  toolTimeoutMs: number;
  enabledTools: string[] | null;
  disabledTools: string[];
}

export interface HookConfig {
  key: string;
  event: "SessionStart" | "UserPromptSubmit" | "PreToolUse" | "PostToolUse" | "Stop";
  matcher: string | null;
  command: string;
  timeoutMs: number;
  statusMessage: string | null;
  source: "user" | "project" | "sessionFlags";
  sourcePath: string;
  displayOrder: number;
  enabled: boolean;
  currentHash: string;
  trustStatus: "trusted" | "untrusted" | "modified";
}

export interface Skill {
  name: string;
  description: string;
  /** Its SKILL.md. */
  path: string;
  /** Where `path` led when the skill was found. Nothing else is ever read as its text. */
  realPath: string;
  scope: "user" | "repo";
}

/** An `agent_type` for subagents. */
export interface AgentRole {
  description: string | null;
  instructions: string | null;
  model: string | null;
  modelProvider: string | null;
  effort: string | null;
  sandbox: SandboxMode | null;
  /** Its agents run in a worker thread that they share with no other role. */
  dedicatedWorker: boolean;
}

/** These hold for a whole tree, and come from its root's config. */
export interface AgentLimits {
  maxRunning: number;
  /** Codex's `agents.max_threads`: replaces `maxRunning`, and refuses instead of queueing. */
  maxThreads: number | null;
  maxDepth: number;
  maxTotal: number;
  tokenBudget: number | null;
  maxCostUsd: number | null;
  /** How long a subagent keeps backing off from 429s before its turn fails. */
  rateLimitPatienceMs: number;
  roles: Record<string, AgentRole>;
}

export interface ModelOverride {
  toolStyle?: "native" | "functions";
  images?: boolean;
  maxOutputTokens?: number;
  price?: Price;
}

/** Past these a turn fails. */
export interface TurnLimits {
  maxSteps?: number;
  timeoutMs?: number;
}

/** The built-in tools that need an environment. */
export const WORKSPACE_TOOLS = ["exec_command", "write_stdin", "apply_patch", "view_image"] as const;
/** `agents` stands for all the subagent tools. */
export const BUILT_IN_TOOLS = [...WORKSPACE_TOOLS, "update_plan", "agents"] as const;
export type BuiltInTool = (typeof BUILT_IN_TOOLS)[number];

export interface RuntimeConfig {
  builtInTools: readonly BuiltInTool[];
  provider: Provider;
  /** These three are null where the config leaves them to the model's profile. */
  contextWindow: number | null;
  autoCompactTokenLimit: number | null;
  verbosity: string | null;
  /** What the config says of some models, above what the catalogue and their servers say. */
  modelOverrides: Record<string, ModelOverride>;
  toolOutputTokenLimit: number;
  turnLimits: TurnLimits;
  compactPrompt: string | null;
  unloadDelayMs: number;
  /** AGENTS.md files, from the most general to the most specific. */
  userInstructions: { path: string; text: string }[];
  shellEnvironment: ShellEnvironmentPolicy;
  sandbox: SandboxConfig;
  /** Enabled servers only. */
  mcpServers: McpServerConfig[];
  /** Only a hook that is enabled and trusted runs. */
  hooks: HookConfig[];
  skills: Skill[];
  agents: AgentLimits;
}

export interface ThreadConfig {
  settings: ThreadSettings;
  runtime: RuntimeConfig;
}

/** Settings of the whole process, read once at its start. */
export interface ServerConfig {
  /** Session hosts in the shared pool: it starts with `min` and grows under load. */
  workers: { min: number; max: number; maxDedicated: number; unresponsiveMs: number };
  /** Past these, idle stored threads hibernate and idle ephemeral threads are dropped, least recently used first. */
  memory: { historyBytes: number; ephemeralBytes: number };
}
