// The names that a model may call a tool by.
import type { CallItem } from "../protocol/model-items.ts";

export const AGENTS = "agents";

/** Codex's namespace for the subagent tools. OpenAI reserves it, but an imported history teaches a model to call it. */
export const CODEX_AGENTS = "collaboration";

/** How a call in that namespace arrives from an API that has no namespaces. */
const FLAT_CODEX_AGENTS = `${CODEX_AGENTS}__`;

export interface ToolName {
  namespace: string | null;
  name: string;
}

/** The name under which the called tool is offered. */
export function offeredName({ namespace, name }: Pick<CallItem, "namespace" | "name">): ToolName {
  if (namespace === CODEX_AGENTS) return { namespace: AGENTS, name };
  if (namespace && namespace !== "functions") return { namespace, name };
  if (name.startsWith(FLAT_CODEX_AGENTS)) return { namespace: AGENTS, name: name.slice(FLAT_CODEX_AGENTS.length) };
  return { namespace: null, name };
}
