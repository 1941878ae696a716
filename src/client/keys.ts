// The hashes by which a program that runs again finds its tasks. They are stored, so their recipe is part of the format.
import { hash } from "node:crypto";
import type { AnyAgent, ToolSpawnOptions } from "./definitions.ts";

const MAX_CONTEXT_DEPTH = 6;

export const digest = (...parts: unknown[]): string => hash("sha256", JSON.stringify(parts), "hex").slice(0, 32);

const definitions = new WeakMap<AnyAgent, string>();

/** All that the model is told. Functions cannot be compared, and a server's table may hold a token that is renewed. */
function definitionOf(agent: AnyAgent): string {
  const { settings, effort, output, config } = agent;
  const known =
    definitions.get(agent) ??
    digest(settings, effort, output.jsonSchema, config["heddle.built_in_tools"], Object.keys(config.mcp_servers ?? {}));
  definitions.set(agent, known);
  return known;
}

/** Limits are left out, so that raising one does not make a task another task. */
export function fingerprintOf(agent: AnyAgent, task: string, options: ToolSpawnOptions, folder?: string): string {
  const { cwd, sandbox, workspace, base, setup, inheritHistory } = options;
  return digest(definitionOf(agent), task, folder, cwd, sandbox, workspace, base, setup, inheritHistory);
}

/** The plain data in a context, without such things as its connections and functions. */
export function plainPartOf(value: unknown, depth = 0): unknown {
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object" || value === null) return value;
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  if (!isPlain || depth === MAX_CONTEXT_DEPTH) return null;
  return Object.entries(value).map(([name, field]) => [name, plainPartOf(field, depth + 1)]);
}

/** Tells equal spawns apart by counting them. */
export class DefaultKeys {
  readonly #counts = new Map<string, number>();

  next(identity: string): string {
    const count = this.#counts.get(identity) ?? 0;
    this.#counts.set(identity, count + 1);
    return `#${identity}/${count}`;
  }
}

/** The same for a thread's tool calls. The server forgets a call's keys with its result, so they can then be used again. */
export class CallKeys {
  readonly #inUse = new Set<string>();
  readonly #byCall = new Map<string, string[]>();

  next(identity: string, callId: string): string {
    let count = 0;
    while (this.#inUse.has(`#${identity}/${count}`)) count++;
    const key = `#${identity}/${count}`;
    this.#inUse.add(key);
    if (!this.#byCall.get(callId)?.push(key)) this.#byCall.set(callId, [key]);
    return key;
  }

  release(callId: string): void {
    for (const key of this.#byCall.get(callId) ?? []) this.#inUse.delete(key);
    this.#byCall.delete(callId);
  }
}
