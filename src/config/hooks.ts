// Hooks add up across layers. Their keys and hashes are made as Codex makes them, so one record of trust serves both.
import * as z from "zod";
import type { HookConfig } from "../protocol/runtime.ts";
import { hashOf } from "./config-file.ts";
import { checked, configWarning, type Layer } from "./layers.ts";
import { toMs } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { dotted, entryOf, isTable } from "./tables.ts";

const EVENTS: HookConfig["event"][] = ["PreToolUse", "PostToolUse", "SessionStart", "UserPromptSubmit", "Stop"];
const UNMATCHED_EVENTS = ["UserPromptSubmit", "Stop"];
const DEFAULT_TIMEOUT_SECS = 600;
const DEFAULT_CONTEXT_LIMIT = 2500;

const Handler = z.object({
  type: z.string(),
  command: z.string().optional(),
  timeout: z.int().nonnegative().optional(),
  async: z.boolean().optional(),
  statusMessage: z.string().optional(),
  additionalContextLimit: z.int().optional(),
});
type Handler = z.output<typeof Handler>;

const Groups = z.array(z.object({ matcher: z.string().optional(), hooks: z.array(Handler).default([]) }));
const States = z.record(z.string(), z.object({ enabled: z.boolean().optional(), trusted_hash: z.string().optional() }));

const snakeCase = (event: string): string => event.replace(/(?<=.)[A-Z]/g, "_$&").toLowerCase();

const timeoutSecsOf = (handler: Handler): number => Math.max(handler.timeout ?? DEFAULT_TIMEOUT_SECS, 1);

/** The hash of the hook as JSON with sorted keys, which is why these are in alphabetical order. */
function hashOfHook(event: string, matcher: string | undefined, handler: Handler): string {
  const { additionalContextLimit: limit, command, statusMessage } = handler;
  const additionalContextLimit = limit === DEFAULT_CONTEXT_LIMIT || event === "Stop" ? undefined : limit;
  const hook = {
    additionalContextLimit,
    async: false,
    command,
    statusMessage,
    timeout: timeoutSecsOf(handler),
    type: "command",
  };
  return hashOf(JSON.stringify({ event_name: snakeCase(event), hooks: [hook], matcher }));
}

function faultOf(matcher: string | undefined, handler: Handler): string | null {
  if (handler.type !== "command" || handler.async) return "Heddle runs only command hooks that are not async";
  if (!handler.command?.trim()) return "its command is empty";
  try {
    if (matcher && matcher !== "*") new RegExp(matcher);
    return null;
  } catch {
    return `its matcher ${matcher} is not a regular expression`;
  }
}

type Declared = Omit<HookConfig, "displayOrder" | "enabled" | "trustStatus">;

function declaredIn({ warnings }: Stack, layer: Layer): Declared[] {
  const { hooks } = layer.table;
  if (!isTable(hooks)) return [];
  const sourcePath = layer.file?.path ?? "/<session-flags>/config.toml";
  const skip = (what: string, why: string): [] => {
    warnings.push(configWarning(`Ignoring ${what} in ${sourcePath}: ${why}.`, null, layer.file?.path));
    return [];
  };
  for (const name of Object.keys(hooks)) {
    if (name !== "state" && !EVENTS.some((event) => event === name))
      skip(`${name} hooks`, `Heddle's events are ${EVENTS.join(", ")}`);
  }
  return EVENTS.filter((event) => hooks[event]).flatMap((event) =>
    checked(Groups, [layer], ["hooks", event]).flatMap((group, groupIndex) =>
      group.hooks.flatMap((handler, index): Declared[] => {
        const matcher = UNMATCHED_EVENTS.includes(event) ? undefined : group.matcher;
        const fault = faultOf(matcher, handler);
        if (fault) return skip(`a ${event} hook`, fault);
        return [
          {
            key: `${sourcePath}:${snakeCase(event)}:${groupIndex}:${index}`,
            event,
            matcher: matcher ?? null,
            command: handler.command ?? "",
            timeoutMs: toMs(timeoutSecsOf(handler)),
            statusMessage: handler.statusMessage ?? null,
            source: layer.source,
            sourcePath,
            currentHash: hashOfHook(event, matcher, handler),
          },
        ];
      }),
    ),
  );
}

export function hooksOf(stack: Stack): HookConfig[] {
  if (!stack.config.hooks || stack.config.features?.hooks === false) return [];
  // A project's own [hooks.state] never counts, or it could trust itself.
  const states = checked(
    States,
    stack.layers.filter(({ source }) => source !== "project"),
    ["hooks", "state"],
  );
  const declared = stack.layers.flatMap((layer) => declaredIn(stack, layer).map((hook) => ({ hook, layer })));
  return declared.map(({ hook, layer }, displayOrder) => {
    const { enabled = true, trusted_hash: trustedHash } = entryOf(states, hook.key) ?? {};
    const trusted = layer.vouchedFor || trustedHash === hook.currentHash;
    if (enabled && !trusted) {
      const summary = `The ${hook.event} hook in ${hook.sourcePath} will not run until you trust it.`;
      const remedy = `Add to ${stack.home}/config.toml:\n[${dotted(["hooks", "state", hook.key])}]\ntrusted_hash = "${hook.currentHash}"`;
      stack.warnings.push(configWarning(summary, remedy, layer.file?.path));
    }
    return {
      ...hook,
      displayOrder,
      enabled,
      trustStatus: trusted ? "trusted" : trustedHash ? "modified" : "untrusted",
    };
  });
}
