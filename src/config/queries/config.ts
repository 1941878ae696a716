import { dirname } from "node:path";
import { hashOf } from "../config-file.ts";
import type { ConfigLoader } from "../config-loader.ts";
import type { Layer } from "../layers.ts";
import { isTable, merge, type Table } from "../tables.ts";

const REDACTED = "<redacted>";
/** Every value in these tables may be a secret, whatever its name. */
const SECRET_TABLES = new Set(["env", "set", "http_headers", "headers", "query_params", "args"]);
const SECRET_NAME = /(^|_)(token|secret|password|api_?key)$/i;

/** Clients expect these keys to be present, if only as null. */
const USUAL_KEYS = `model review_model model_context_window model_auto_compact_token_limit
  model_auto_compact_token_limit_scope model_provider approval_policy approvals_reviewer sandbox_mode
  sandbox_workspace_write forced_chatgpt_workspace_id forced_login_method web_search tools instructions
  developer_instructions compact_prompt model_reasoning_effort model_reasoning_summary model_verbosity service_tier
  analytics apps browser_use computer_use desktop`.split(/\s+/);

function redacted(value: unknown, name = "", secret = false): unknown {
  const hidden = secret || SECRET_TABLES.has(name);
  if (Array.isArray(value)) return value.map((inner) => redacted(inner, "", hidden));
  if (isTable(value))
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, redacted(inner, key, hidden)]));
  if (typeof value !== "string") return value;
  if (hidden || SECRET_NAME.test(name)) return REDACTED;
  return /url$|endpoint$/.test(name) ? value.replace(/\/\/[^/]*@/, "//").replace(/\?.*/, "") : value;
}

interface LayerMetadata {
  name: Table;
  version: string;
}

function metadataOf({ source, file, profile, table }: Layer): LayerMetadata {
  const version = hashOf(JSON.stringify(table));
  if (!file) return { name: { type: "sessionFlags" }, version };
  if (source === "project") return { name: { type: "project", dotCodexFolder: dirname(file.path) }, version };
  return { name: { type: "user", file: file.path, profile: profile ?? null }, version };
}

const leafKeys = (table: Table): string[] =>
  Object.entries(table).flatMap(([key, value]) =>
    isTable(value) ? leafKeys(value).map((leaf) => `${key}.${leaf}`) : [key],
  );

export interface ConfigView {
  config: Table;
  origins: Record<string, LayerMetadata>;
  /** The strongest first. */
  layers: (LayerMetadata & { config: unknown; disabledReason: null })[] | null;
}

/** `config/read`. A project's layer shows only what its trust admits. */
export function readConfig(
  loader: ConfigLoader,
  params: { cwd?: string | null; includeLayers?: boolean | null },
): ConfigView {
  const stack = loader.stack(params.cwd);
  const layers = stack.layers.filter(
    ({ source, file }) => (params.cwd || source !== "project") && !file?.path.endsWith(".json"),
  );
  const effective = merge(layers.map(({ table }) => table));
  if (effective.approval_policy === "on-failure") effective.approval_policy = "on-request";
  const origins = layers.flatMap((layer) => {
    const metadata = metadataOf(layer);
    return leafKeys(layer.table).map((key) => [key, metadata]);
  });
  return {
    config: { ...Object.fromEntries(USUAL_KEYS.map((key) => [key, null])), ...(redacted(effective) as Table) },
    origins: Object.fromEntries(origins),
    layers: params.includeLayers
      ? layers
          .toReversed()
          .map((layer) => ({ ...metadataOf(layer), config: redacted(layer.table), disabledReason: null }))
      : null,
  };
}

/** `configRequirements/read`. Heddle reads no administrator's requirements, so none are in force. */
export const readConfigRequirements = (): { requirements: null; supportsIndependentSpeedModes: null } => ({
  requirements: null,
  supportsIndependentSpeedModes: null,
});
