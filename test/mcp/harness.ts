import { onTestFinished } from "vitest";
import { McpHub } from "../../src/extensions/mcp/hub.ts";
import type { McpServerConfig } from "../../src/protocol/runtime.ts";
import { openLauncher, scratchFolder } from "../tools/support.ts";

export function openHub() {
  const hub = new McpHub(openLauncher());
  onTestFinished(() => hub.close());
  return hub;
}

export const serverOf = (
  transport: McpServerConfig["transport"],
  fields: Partial<McpServerConfig> = {},
): McpServerConfig => ({
  name: "my-server",
  transport,
  required: false,
  shared: false,
  startupTimeoutMs: 30_000,
  toolTimeoutMs: 30_000,
  enabledTools: null,
  disabledTools: [],
  ...fields,
});

export const nodeProgram = (...args: string[]) => ({
  type: "stdio" as const,
  command: process.execPath,
  args,
  env: {},
  envVars: [],
  cwd: scratchFolder(),
});

export const ignore = () => {};
