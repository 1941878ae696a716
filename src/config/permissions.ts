// Chooses a thread's sandbox.
import { invalidRequest } from "../protocol/errors.ts";
import type { SandboxMode } from "../protocol/sandbox-mode.ts";
import { restrictionsOf, type SandboxConfig } from "../protocol/sandbox-rules.ts";
import type { SandboxPolicy, SettingsRequest, ThreadSettings } from "../protocol/settings.ts";
import { configOf, type Layer, originOf, pathIn } from "./layers.ts";
import { networkRulesOf } from "./network-rules.ts";
import { type Permissions, permissionsOfProfile } from "./permission-profiles.ts";
import type { Stack } from "./stack.ts";

/** Applies what `layers` say in [sandbox_workspace_write]. */
function tuned(sandbox: SandboxPolicy, layers: Layer[], cwd: string): SandboxPolicy {
  if (sandbox.type !== "workspaceWrite" || !originOf(layers, ["sandbox_workspace_write"])) return sandbox;
  const table = configOf(layers).sandbox_workspace_write;
  const origin = originOf(layers, ["sandbox_workspace_write", "writable_roots"]);
  return {
    type: "workspaceWrite",
    writableRoots: table?.writable_roots?.map((path) => pathIn(origin, path, cwd)) ?? sandbox.writableRoots,
    networkAccess: table?.network_access ?? sandbox.networkAccess,
    excludeTmpdirEnvVar: table?.exclude_tmpdir_env_var ?? sandbox.excludeTmpdirEnvVar,
    excludeSlashTmp: table?.exclude_slash_tmp ?? sandbox.excludeSlashTmp,
  };
}

function ofMode(stack: Stack, mode: SandboxMode): Permissions {
  const { sandbox } = permissionsOfProfile(stack, mode === "workspace-write" ? ":workspace" : `:${mode}`);
  return { sandbox: tuned(sandbox, stack.layers, stack.cwd), permissionProfile: null };
}

/** The strongest layer that names a mode or a profile decides between the two. */
function chosenIn(stack: Stack, layers: Layer[]): Permissions | undefined {
  const { sandbox_mode: mode, default_permissions: profile } = stack.config;
  const decider = layers.findLast(({ table }) => table.sandbox_mode ?? table.default_permissions);
  if (profile && decider?.table.default_permissions) return permissionsOfProfile(stack, profile);
  return decider && mode ? ofMode(stack, mode) : undefined;
}

export function refuseTwoSandboxes(request: SettingsRequest): void {
  const given = (["permissions", "sandbox", "sandboxPolicy"] as const).filter(
    (field) => (request[field] ?? null) !== null,
  );
  if (given.length > 1) throw invalidRequest(`\`${given[0]}\` cannot be combined with \`${given[1]}\``);
}

/** `asked` holds the layers that this very request brought, which alone outrank what is stored. */
export function choosePermissions(
  stack: Stack,
  request: SettingsRequest,
  asked: Layer[],
  stored: Partial<ThreadSettings>,
): Permissions {
  const sandboxRules = restrictionsOf(stored.sandboxRules);
  if (request.sandboxPolicy) return { sandbox: request.sandboxPolicy, sandboxRules, permissionProfile: null };
  if (request.sandbox) return { ...ofMode(stack, request.sandbox), sandboxRules };
  if (typeof request.permissions === "string") return permissionsOfProfile(stack, request.permissions);
  const chosen = chosenIn(stack, stored.sandbox ? asked : stack.layers);
  if (chosen) return chosen.permissionProfile ? chosen : { ...chosen, sandboxRules };
  if (stored.sandbox) {
    const sandbox = tuned(stored.sandbox, asked, stack.cwd);
    return {
      sandbox,
      sandboxRules: stored.sandboxRules,
      permissionProfile: (sandbox === stored.sandbox && stored.permissionProfile) || null,
    };
  }
  const usual = permissionsOfProfile(stack, stack.project.trust ? ":workspace" : ":read-only");
  const sandbox = tuned(usual.sandbox, stack.layers, stack.cwd);
  return sandbox === usual.sandbox ? usual : { sandbox, permissionProfile: null };
}

export function sandboxConfigOf(stack: Stack): SandboxConfig {
  const { config, layers, cwd } = stack;
  const table = config.heddle?.sandbox ?? {};
  const origin = originOf(layers, ["heddle", "sandbox", "read"]);
  return {
    read: table.read?.map((path) => pathIn(origin, path, cwd)) ?? [],
    maxProcesses: table.max_processes ?? null,
    maxMemoryMb: table.max_memory_mb ?? null,
    network: networkRulesOf(stack, "features.network_proxy"),
    maskSecrets: table.mask_secrets ?? true,
    allowLoginShell: config.allow_login_shell ?? true,
  };
}
