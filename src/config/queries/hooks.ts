import type { HookConfig } from "../../protocol/runtime.ts";
import type { ConfigLoader } from "../config-loader.ts";
import { hooksOf } from "../hooks.ts";
import { type ByFolder, forEachFolder } from "./folders.ts";

interface HookMetadata extends Omit<HookConfig, "event" | "timeoutMs"> {
  eventName: string;
  timeoutSec: number;
  handlerType: "command";
  async: false;
  isManaged: false;
  additionalContextLimit: null;
  pluginId: null;
  environmentId: null;
}

export interface HooksEntry {
  hooks: HookMetadata[];
  warnings: string[];
}

const metadataOf = ({ event, timeoutMs, ...hook }: HookConfig): HookMetadata => ({
  ...hook,
  eventName: event.charAt(0).toLowerCase() + event.slice(1),
  timeoutSec: Math.floor(timeoutMs / 1000),
  handlerType: "command",
  async: false,
  isManaged: false,
  additionalContextLimit: null,
  pluginId: null,
  environmentId: null,
});

/** `hooks/list`. */
export const listHooks = (loader: ConfigLoader, { cwds }: { cwds?: string[] | null }): Promise<ByFolder<HooksEntry>> =>
  forEachFolder<HooksEntry>(loader, cwds, { hooks: [], warnings: [] }, async (stack) => {
    const { hooks, skipped } = hooksOf(stack);
    return { hooks: hooks.map(metadataOf), warnings: skipped, errors: [] };
  });
