import { dirname } from "node:path";
import type { AuthCommand, Provider } from "../protocol/runtime.ts";
import { describeKey, originOf, pathIn } from "./layers.ts";
import type { ProviderTable } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { configError, entryOf } from "./tables.ts";

export const DEFAULT_PROVIDER = "openai";

const MAX_RETRIES = 100;

export const BUILT_IN_PROVIDERS: Record<string, ProviderTable> = {
  openai: { name: "OpenAI", base_url: "https://api.openai.com/v1", requires_openai_auth: true },
  anthropic: {
    name: "Anthropic",
    base_url: "https://api.anthropic.com/v1",
    wire_api: "anthropic",
    env_key: "ANTHROPIC_API_KEY",
  },
  ollama: { name: "Ollama", base_url: "http://localhost:11434/v1", wire_api: "chat" },
  lmstudio: { name: "LM Studio", base_url: "http://localhost:1234/v1", wire_api: "chat" },
};

export const OPENAI_KEY_NAMES = ["CODEX_API_KEY", "OPENAI_API_KEY"];

function tableOf({ config }: Stack, id: string): ProviderTable {
  const own = entryOf(config.model_providers, id);
  const builtIn = entryOf(BUILT_IN_PROVIDERS, own?.requires_openai_auth ? "openai" : id);
  if (!builtIn && !own) {
    const known = Object.keys({ ...BUILT_IN_PROVIDERS, ...config.model_providers }).join(", ");
    throw configError(`Model provider \`${id}\` not found. Choose one of ${known}, or add [model_providers.${id}].`);
  }
  // A vendor's key goes to another address only if the table that gives the address asks for it.
  if (own?.base_url) return { name: builtIn?.name, wire_api: builtIn?.wire_api, ...own };
  const baseUrl = id === "openai" ? config.openai_base_url : undefined;
  return { ...builtIn, ...own, ...(baseUrl && { base_url: baseUrl }) };
}

function authOf({ layers, home }: Stack, id: string, auth: NonNullable<ProviderTable["auth"]>): AuthCommand {
  const origin = originOf(layers, ["model_providers", id, "auth", auth.cwd ? "cwd" : "command"]);
  return {
    command: auth.command,
    args: auth.args ?? [],
    // Never the thread's folder, whose files an agent can write.
    cwd: auth.cwd ? pathIn(origin, auth.cwd, home) : origin?.file ? dirname(origin.file.path) : home,
    timeoutMs: auth.timeout_ms ?? 5000,
    refreshIntervalMs: auth.refresh_interval_ms ?? 300_000,
  };
}

export function providerOf(stack: Stack, id: string): Provider {
  const table = tableOf(stack, id);
  const fault = (key: string, problem: string): Error =>
    configError(`${describeKey(stack.layers, ["model_providers", id, key])} ${problem}`);
  if (!table.base_url) throw fault("base_url", "is missing");
  if (table.aws) throw fault("aws", "is not supported: name the variable that holds the key in env_key");
  const own = entryOf(stack.config.model_providers, id);
  const rival = (["env_key", "experimental_bearer_token", "requires_openai_auth"] as const).find((key) => own?.[key]);
  if (table.auth && rival) throw fault("auth", `cannot be combined with ${rival}: keep one of them`);
  const auth = table.auth ? authOf(stack, id, table.auth) : null;
  const bearerToken = table.experimental_bearer_token ?? null;
  const openaiKey = (): string => OPENAI_KEY_NAMES.find((name) => stack.reads.variable(name)) ?? "OPENAI_API_KEY";
  return {
    id,
    name: table.name ?? id,
    wireApi: table.wire_api ?? "responses",
    baseUrl: table.base_url.replace(/\/+$/, ""),
    envKey: auth ? null : (table.env_key ?? (table.requires_openai_auth && !bearerToken ? openaiKey() : null)),
    bearerToken,
    auth,
    headers: table.http_headers ?? {},
    envHeaders: table.env_http_headers ?? {},
    queryParams: table.query_params ?? {},
    requestMaxRetries: Math.min(table.request_max_retries ?? 4, MAX_RETRIES),
    streamMaxRetries: Math.min(table.stream_max_retries ?? 5, MAX_RETRIES),
    streamIdleTimeoutMs: table.stream_idle_timeout_ms ?? 300_000,
  };
}
