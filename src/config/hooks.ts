// Hooks add up across layers. Their keys and hashes are made as Codex makes them, so one record of trust serves both.
import * as z from "zod";
import { describeIssues } from "../protocol/errors.ts";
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

function declaredIn(layer: Layer, skipped: string[]): Declared[] {
  const { hooks } = layer.table;
  if (!isTable(hooks)) return [];
  const sourcePath = layer.file?.path ?? "/<session-flags>/config.toml";
  const skip = (what: string, why: string): [] => {
    skipped.push(`Ignoring ${what} in ${sourcePath}: ${why}.`);
    return [];
  };
  for (const name of Object.keys(hooks)) {
    if (name !== "state" && !EVENTS.some((event) => event === name))
      skip(`${name} hooks`, `Heddle's events are ${EVENTS.join(", ")}`);
  }
  const groupsOf = (event: string): z.output<typeof Groups> => {
    // A command can plant a project's file, and must not break later starts with it.
    const mayBePlanted = layer.source === "project" && !layer.vouchedFor;
    const { error } = Groups.safeParse(hooks[event]);
    return error && mayBePlanted
      ? skip(`${event} hooks`, describeIssues(error))
      : checked(Groups, [layer], ["hooks", event]);
  };
  return EVENTS.filter((event) => hooks[event]).flatMap((event) =>
    groupsOf(event).flatMap((group, groupIndex) =>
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

/** Every hook that Heddle could run, trusted or not, and a sentence for each one that it could not. */
export function hooksOf({ config, layers }: Stack): { hooks: HookConfig[]; skipped: string[] } {
  if (!config.hooks || config.features?.hooks === false) return { hooks: [], skipped: [] };
  // A project's own [hooks.state] never counts, or it could trust itself.
  const ofUser = layers.filter(({ source }) => source !== "project");
  const states = checked(States, ofUser, ["hooks", "state"]);
  const skipped: string[] = [];
  const declared = layers.flatMap((layer) => declaredIn(layer, skipped).map((hook) => ({ hook, layer })));
  const hooks = declared.map(({ hook, layer }, displayOrder): HookConfig => {
    const { enabled = true, trusted_hash: trustedHash } = entryOf(states, hook.key) ?? {};
    const trusted = layer.vouchedFor || trustedHash === hook.currentHash;
    return {
      ...hook,
      displayOrder,
      enabled,
      trustStatus: trusted ? "trusted" : trustedHash ? "modified" : "untrusted",
    };
  });
  return { hooks, skipped };
}

/** As `hooksOf`, and warns of every hook that will not run although it is enabled. */
export function hooksForThread(stack: Stack): HookConfig[] {
  const { hooks, skipped } = hooksOf(stack);
  stack.warnings.push(...skipped.map((sentence) => configWarning(sentence)));
  for (const { enabled, trustStatus, event, sourcePath, key, currentHash } of hooks) {
    if (!enabled || trustStatus === "trusted") continue;
    const state = `[${dotted(["hooks", "state", key])}]\ntrusted_hash = "${currentHash}"`;
    const summary = `The ${event} hook in ${sourcePath} will not run until you trust it.`;
    stack.warnings.push(configWarning(summary, `Put this in ${stack.home}/config.toml:\n${state}`));
  }
  return hooks;
}
