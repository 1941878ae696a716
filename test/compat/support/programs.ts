import { join, resolve } from "node:path";
import { builtFile } from "../../../src/support/built-file.ts";

const installed = (path: string) => join(import.meta.dirname, "../node_modules", path);

export const CODEX = installed("@openai/codex/bin/codex.js");
export const ACP_ADAPTER = installed(".bin/codex-acp");
/** An MCP server, from the main package. */
export const EVERYTHING = resolve("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
export const HEDDLE = builtFile("heddle.cjs");
/** Stands in for Heddle's path, and records its stdio. */
export const TAP = join(import.meta.dirname, "tap.mjs");
