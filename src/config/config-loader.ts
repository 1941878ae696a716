import { resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { LRUCache } from "lru-cache";
import { messageOf } from "../protocol/errors.ts";
import type { McpServerConfig, ServerConfig, ThreadConfig } from "../protocol/runtime.ts";
import { restrictionsOf } from "../protocol/sandbox-rules.ts";
import { SettingsRequest, type ThreadSettings } from "../protocol/settings.ts";
import { sharedInTick } from "../support/shared-in-tick.ts";
import { TrackedReads } from "../support/tracked-reads.ts";
import { type ConfigWarning, checked, originOf, threadWarning } from "./layers.ts";
import { mcpServersOf } from "./mcp-servers.ts";
import { refuseTwoSandboxes } from "./permissions.ts";
import { DEFAULT_PROVIDER } from "./providers.ts";
import { runtimeOf } from "./runtime-config.ts";
import { HeddleTable } from "./schema.ts";
import { serverConfigOf } from "./server-config.ts";
import { type ConfigSources, loadStack, type Stack, userLayers } from "./stack.ts";
import { merge, type Table, tableWith } from "./tables.ts";
import { chooseSettings, overridesOf, tierName } from "./thread-settings.ts";
import { chooseWorkplace } from "./workplace.ts";

export interface ResolvedConfig extends ThreadConfig {
  /** To be sent as notifications. A "warning" still lacks its `threadId`. */
  warnings: ConfigWarning[];
}

const CACHE_LIMITS = { max: 512, maxSize: 16 << 20 };

/** A request may carry other fields, such as a thread's id, that would spoil the cache. */
const DECIDING_FIELDS = [...Object.keys(SettingsRequest.shape), "dynamicTools"] as (keyof SettingsRequest)[];

// In JSON an absent serviceTier would look like a null one.
const keyOf = (request: SettingsRequest, stored: Partial<ThreadSettings> | undefined): string =>
  JSON.stringify([DECIDING_FIELDS.map((field) => request[field]), request.serviceTier === null, stored]);

const isUnchanged = sharedInTick((reads: TrackedReads) => reads.unchanged());

/** Turns config files and a client's wishes into a thread's config. Results are shared: never change one. */
export class ConfigLoader {
  readonly sources: ConfigSources;
  readonly #resolutions = new LRUCache<string, { reads: TrackedReads; config: ResolvedConfig }>({
    ...CACHE_LIMITS,
    sizeCalculation: ({ reads }, key) => key.length + reads.retainedBytes,
  });
  readonly #interned = new LRUCache<string, object>({ ...CACHE_LIMITS, sizeCalculation: (_, json) => json.length });
  #defaultProvider?: { reads: TrackedReads; id: string };

  constructor(sources: ConfigSources) {
    this.sources = { ...sources, home: resolve(sources.home), cwd: resolve(sources.cwd) };
  }

  /** A broken config gives the defaults here, so that the server starts and can report the fault to each thread. */
  server(): ServerConfig {
    try {
      return serverConfigOf(checked(HeddleTable, userLayers(new TrackedReads(), this.sources), ["heddle"]));
    } catch {
      return serverConfigOf({});
    }
  }

  /** While the config is broken, this is the last provider that it named. */
  defaultProviderId(): string {
    if (this.#defaultProvider?.reads.unchanged()) return this.#defaultProvider.id;
    try {
      const reads = new TrackedReads();
      const id = originOf(userLayers(reads, this.sources), ["model_provider"])?.table.model_provider;
      this.#defaultProvider = { reads, id: typeof id === "string" ? id : DEFAULT_PROVIDER };
      return this.#defaultProvider.id;
    } catch {
      return this.#defaultProvider?.id ?? DEFAULT_PROVIDER;
    }
  }

  /** The layers that apply in a folder, read afresh. */
  stack(cwd?: string | null, threadOverrides?: Table): Stack {
    return loadStack(new TrackedReads(), this.sources, resolve(this.sources.cwd, cwd ?? "."), threadOverrides);
  }

  async mcpServers(settings?: ThreadSettings): Promise<McpServerConfig[]> {
    return mcpServersOf(this.stack(settings?.cwd, settings?.configOverrides));
  }

  /** Without `stored` this is a start, which may trust the project. With it, all that the request leaves alone is kept. */
  async resolve(request: SettingsRequest, stored?: Partial<ThreadSettings>): Promise<ResolvedConfig> {
    const key = keyOf(request, stored);
    const cached = this.#resolutions.get(key);
    if (cached && (await isUnchanged(cached.reads))) return cached.config;

    refuseTwoSandboxes(request);
    const overrides = overridesOf(request, stored ?? {}, (all) => userLayers(new TrackedReads(), this.sources, all));
    const { reads, project, config } = await this.#derive(request, stored ?? {}, overrides);
    const writes =
      ["workspaceWrite", "dangerFullAccess"].includes(config.settings.sandbox.type) &&
      config.settings.environments.length > 0;
    if (!stored && request.cwd && writes && project.recognised && !project.trust) {
      return this.#trustAndDerive(request, overrides, reads.realPath(project.root));
    }
    this.#resolutions.set(key, { reads, config });
    return config;
  }

  /** Applies a turn's overrides. Providers, MCP servers, hooks and limits stay as they were when the thread loaded. */
  async adjust(config: ThreadConfig, request: SettingsRequest): Promise<ThreadConfig> {
    const { settings: old, runtime } = config;
    refuseTwoSandboxes(request);
    let settings = old;
    const set = <Key extends keyof ThreadSettings>(
      key: Key,
      value: ThreadSettings[Key] | null | undefined,
    ): boolean => {
      const changes = value !== null && value !== undefined && !isDeepStrictEqual(value, old[key]);
      if (changes) settings = { ...settings, [key]: value };
      return changes;
    };
    set("effort", request.effort);
    set("summary", request.summary);
    set("approvalPolicy", request.approvalPolicy);
    set("approvalsReviewer", request.approvalsReviewer);
    if (set("sandbox", request.sandboxPolicy)) {
      settings = { ...settings, sandboxRules: restrictionsOf(old.sandboxRules), permissionProfile: null };
    }

    const asksToMove = request.cwd || request.runtimeWorkspaceRoots || request.environments;
    const workplace = asksToMove && chooseWorkplace(this.sources.cwd, request, old);
    const moves =
      workplace && (workplace.cwd !== old.cwd || !isDeepStrictEqual(workplace.environments, old.environments));
    const newModel = request.model && request.model !== old.model;
    const newTier = request.serviceTier !== undefined && tierName(request.serviceTier) !== old.serviceTier;
    const newProfile = typeof request.permissions === "string" && request.permissions !== old.permissionProfile?.id;
    if (!(moves || newModel || newTier || newProfile || request.sandbox)) {
      return settings === old ? config : { settings: this.#intern(settings), runtime };
    }

    const { model, serviceTier, cwd, runtimeWorkspaceRoots, environments, sandbox } = request;
    const permissions = newProfile ? request.permissions : null;
    const fresh = await this.resolve(
      { serviceTier, cwd, runtimeWorkspaceRoots, environments, sandbox, permissions },
      { ...settings, model: model || old.model },
    );
    if (isDeepStrictEqual(fresh.settings, old)) return config;
    const { userInstructions, skills } = fresh.runtime;
    const next = {
      ...runtime,
      ...(moves && { userInstructions, skills }),
    };
    return { settings: fresh.settings, runtime: isDeepStrictEqual(next, runtime) ? runtime : this.#intern(next) };
  }

  async #derive(
    request: SettingsRequest,
    stored: Partial<ThreadSettings>,
    overrides: Table,
  ): Promise<Pick<Stack, "reads" | "project"> & { config: ResolvedConfig }> {
    const workplace = chooseWorkplace(this.sources.cwd, request, stored);
    const stack = this.stack(workplace.cwd, overrides);
    const settings = this.#intern(chooseSettings(stack, request, stored, workplace, overrides));
    const runtime = this.#intern(await runtimeOf(stack, settings));
    return { reads: stack.reads, project: stack.project, config: { settings, runtime, warnings: stack.warnings } };
  }

  async #trustAndDerive(request: SettingsRequest, overrides: Table, root: string): Promise<ResolvedConfig> {
    // A start that the project's own config would fail must not leave the project trusted.
    const forThread = merge([overrides, tableWith(["heddle", "projects", root, "trust_level"], "trusted")]);
    const { config } = await this.#derive(request, {}, forThread);
    try {
      const { saveTrust } = await import("./trust.ts");
      await saveTrust(this.sources.home, root);
    } catch (error) {
      return {
        ...config,
        warnings: [...config.warnings, threadWarning(`${messageOf(error)} It holds for this thread alone.`)],
      };
    }
    return { ...config, settings: this.#intern({ ...config.settings, configOverrides: overrides }) };
  }

  /** One object for all equal values, so that many threads share it. It is a copy, out of the caller's reach. */
  #intern<Value extends object>(value: Value): Value {
    const json = JSON.stringify(value);
    const shared: object = this.#interned.get(json) ?? JSON.parse(json);
    this.#interned.set(json, shared);
    return shared as Value;
  }
}
