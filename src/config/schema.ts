// The keys of config.toml that Heddle acts on.
import * as z from "zod";
import { BUILT_IN_TOOLS } from "../protocol/runtime.ts";
import { SandboxMode } from "../protocol/sandbox-mode.ts";
import { ApprovalPolicy, ApprovalsReviewer, ReasoningSummary } from "../protocol/settings.ts";

/** Node's timers overflow past this. */
const MAX_DELAY_MS = 2 ** 31 - 1;

export const toMs = (seconds: number): number => Math.min(Math.round(seconds * 1000), MAX_DELAY_MS);

// Each schema costs start-up time, so the common ones are built once.
const name = z.string();
const text = name.optional();
const texts = z.array(name).optional();
const textByName = z.record(name, name).optional();
const flag = z.boolean().optional();
const count = z.int().nonnegative().optional();
const positive = z.int().positive().optional();
const dollars = z.number().nonnegative();
const amount = dollars.optional();
const delayMs = z.int().positive().max(MAX_DELAY_MS).optional();
const httpUrl = z.url({ protocol: /^https?$/, error: "must be an http or https URL" }).optional();
const anyTable = z.record(name, z.unknown()).optional();
const sandboxMode = SandboxMode.optional();
const projects = z.record(name, z.object({ trust_level: z.enum(["trusted", "untrusted"]).optional() })).optional();

const ProviderTable = z.object({
  name: text,
  base_url: httpUrl,
  wire_api: z.enum(["responses", "chat", "anthropic"]).optional(),
  env_key: text,
  requires_openai_auth: flag,
  experimental_bearer_token: text,
  http_headers: textByName,
  env_http_headers: textByName,
  query_params: textByName,
  request_max_retries: count,
  stream_max_retries: count,
  stream_idle_timeout_ms: delayMs,
  auth: z
    .object({ command: name.min(1), args: texts, cwd: text, timeout_ms: delayMs, refresh_interval_ms: count })
    .optional(),
  aws: anyTable,
});
export type ProviderTable = z.output<typeof ProviderTable>;

const McpServerTable = z.object({
  command: text,
  args: texts,
  env: textByName,
  env_vars: z.array(z.union([name, z.object({ name, source: text })])).optional(),
  cwd: text,
  url: httpUrl,
  bearer_token_env_var: text,
  http_headers: textByName,
  env_http_headers: textByName,
  enabled: flag,
  required: flag,
  startup_timeout_sec: amount,
  startup_timeout_ms: delayMs,
  tool_timeout_sec: amount,
  enabled_tools: texts,
  disabled_tools: texts,
});
export type McpServerTable = z.output<typeof McpServerTable>;

const PermissionsTable = z.object({
  description: text,
  extends: text,
  workspace_roots: z.record(name, z.boolean()).optional(),
  filesystem: anyTable,
  network: anyTable,
});
export type PermissionsTable = z.output<typeof PermissionsTable>;

export const RoleTable = z.object({
  description: text,
  instructions: text,
  model: text,
  model_provider: text,
  model_reasoning_effort: text,
  sandbox_mode: sandboxMode,
  dedicated_worker: flag,
});
export type RoleTable = z.output<typeof RoleTable>;

export const HeddleTable = z.object({
  built_in_tools: z.array(z.enum(BUILT_IN_TOOLS)).optional(),
  workers: positive,
  max_workers: positive,
  max_dedicated_workers: count,
  worker_timeout_ms: delayMs,
  history_memory_mb: amount,
  ephemeral_memory_mb: amount,
  models: z
    .record(
      name,
      z.object({ tool_style: z.enum(["native", "functions"]).optional(), images: flag, max_output_tokens: positive }),
    )
    .optional(),
  sandbox: z.object({ read: texts, max_processes: positive, max_memory_mb: positive, mask_secrets: flag }).optional(),
  prices: z
    .record(name, z.object({ input: dollars, cached_input: amount, cache_write: amount, output: dollars }))
    .optional(),
  max_steps: positive,
  turn_timeout_secs: z.number().positive().optional(),
  mcp: z.object({ shared: texts }).optional(),
  agents: z
    .object({
      max_running: positive,
      max_depth: count,
      max_total: count,
      token_budget: positive,
      max_cost_usd: amount,
      rate_limit_patience_secs: amount,
      roles: z.record(name, RoleTable).optional(),
    })
    .optional(),
  projects,
  trusted_files: z.record(name, z.object({ hash: name })).optional(),
});

export const Config = z.object({
  profile: text,
  profiles: anyTable,
  model: text,
  model_provider: text,
  model_providers: z.record(name, ProviderTable).optional(),
  openai_base_url: httpUrl,
  model_reasoning_effort: text,
  model_reasoning_summary: ReasoningSummary.optional(),
  model_verbosity: z.enum(["low", "medium", "high"]).optional(),
  tool_output_token_limit: positive,
  model_context_window: positive,
  model_auto_compact_token_limit: count,
  service_tier: text,
  instructions: text,
  model_instructions_file: text,
  developer_instructions: text,
  compact_prompt: text,
  experimental_compact_prompt_file: text,
  approval_policy: z
    .preprocess((policy) => (policy === "on-failure" ? "on-request" : policy), ApprovalPolicy)
    .optional(),
  approvals_reviewer: ApprovalsReviewer.optional(),
  sandbox_mode: sandboxMode,
  sandbox_workspace_write: z
    .object({ writable_roots: texts, network_access: flag, exclude_tmpdir_env_var: flag, exclude_slash_tmp: flag })
    .optional(),
  allow_login_shell: flag,
  default_permissions: text,
  permissions: z.record(name, PermissionsTable).optional(),
  shell_environment_policy: z
    .object({
      inherit: z.enum(["all", "core", "none"]).optional(),
      ignore_default_excludes: flag,
      exclude: texts,
      include_only: texts,
      filters: z.record(name, z.enum(["include", "exclude"])).optional(),
      set: textByName,
    })
    .optional(),
  project_doc_max_bytes: count,
  project_doc_fallback_filenames: texts,
  project_root_markers: texts,
  projects,
  thread_unload_delay_secs: amount,
  mcp_servers: z.record(name, McpServerTable).optional(),
  hooks: anyTable,
  skills: z.object({ config: z.array(z.object({ path: text, name: text, enabled: flag })).optional() }).optional(),
  features: z
    .looseObject({
      hooks: flag,
      multi_agent_v2: z
        .union([z.boolean(), z.looseObject({ max_concurrent_threads_per_session: positive })])
        .optional(),
    })
    .optional(),
  agents: z
    .looseObject({ enabled: flag, max_threads: positive, max_concurrent_threads_per_session: positive })
    .optional(),
  heddle: HeddleTable.optional(),
});
export type Config = z.output<typeof Config>;
