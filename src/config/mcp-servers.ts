import type { McpServerConfig } from "../protocol/runtime.ts";
import { describeKey, pathIn } from "./layers.ts";
import { type McpServerTable, toMs } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { configError } from "./tables.ts";

function transportOf(stack: Stack, name: string, table: McpServerTable): McpServerConfig["transport"] {
  if (table.command && !table.url) {
    return {
      type: "stdio",
      command: table.command,
      args: table.args ?? [],
      env: table.env ?? {},
      envVars: (table.env_vars ?? []).map((variable) => (typeof variable === "string" ? variable : variable.name)),
      cwd: pathIn(undefined, table.cwd ?? ".", stack.cwd),
    };
  }
  if (table.url && !table.command) {
    return {
      type: "http",
      url: table.url,
      bearerTokenEnvVar: table.bearer_token_env_var ?? null,
      headers: table.http_headers ?? {},
      envHeaders: table.env_http_headers ?? {},
    };
  }
  throw configError(`${describeKey(stack.layers, ["mcp_servers", name])} needs either command or url`);
}

export const mcpServersOf = (stack: Stack): McpServerConfig[] =>
  Object.entries(stack.config.mcp_servers ?? {})
    .filter(([, table]) => table.enabled !== false)
    .map(([name, table]) => ({
      name,
      transport: transportOf(stack, name, table),
      required: table.required ?? false,
      shared: stack.config.heddle?.mcp?.shared?.includes(name) ?? false,
      startupTimeoutMs:
        table.startup_timeout_sec === undefined
          ? (table.startup_timeout_ms ?? 30_000)
          : toMs(table.startup_timeout_sec),
      toolTimeoutMs: toMs(table.tool_timeout_sec ?? 300),
      enabledTools: table.enabled_tools ?? null,
      disabledTools: table.disabled_tools ?? [],
    }));
