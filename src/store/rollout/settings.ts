// A thread's settings, to and from the lines in which Codex records them.
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import {
  AbsolutePath,
  ApprovalPolicy,
  ApprovalsReviewer,
  ReasoningSummary,
  SandboxPolicy,
  type ThreadSettings,
} from "../../protocol/settings.ts";
import { renameKeys, toCamel } from "./casing.ts";

const text = z.string();

const FileRule = z.object({
  path: z.object({ path: text.optional(), value: z.object({ kind: text, subpath: text.nullish() }).optional() }),
  access: text,
});

const Profile = z.object({
  type: text,
  network: text.optional(),
  file_system: z.object({ type: text, entries: z.array(FileRule).default([]) }).optional(),
});

/** Covers both `turn_context` and `thread_settings_applied`. */
const Recorded = z.object({
  model: text.optional(),
  model_provider_id: text.optional(),
  service_tier: text.nullish(),
  effort: text.nullish(),
  reasoning_effort: text.nullish(),
  reasoning_summary: ReasoningSummary.nullish(),
  cwd: AbsolutePath.optional(),
  runtime_workspace_roots: z.array(AbsolutePath).nullish(),
  approval_policy: z
    .preprocess((policy) => (policy === "on-failure" ? "on-request" : policy), ApprovalPolicy)
    .optional(),
  approvals_reviewer: ApprovalsReviewer.nullish(),
  permission_profile: Profile.nullish(),
  active_permission_profile: z.object({ id: text, extends: text.nullable().default(null) }).nullish(),
  sandbox_policy: z.looseObject({ type: text.optional(), mode: text.optional() }).nullish(),
});

export const READ_ONLY: SandboxPolicy = { type: "readOnly", networkAccess: false };

/** Folders that Codex protects in every workspace, as opposed to those that a user's profile singles out. */
const ALWAYS_PROTECTED = /\/\.(git|agents|codex|aws)(\/|$)/;

/** Never wider than the profile. Null if it hides files from commands, which no SandboxPolicy does. */
function sandboxOfProfile(
  { type, network, file_system }: z.output<typeof Profile>,
  roots: string[],
): SandboxPolicy | null {
  const networkAccess = network === "enabled";
  if (type === "disabled") return { type: "dangerFullAccess" };
  if (type === "external") return { type: "externalSandbox", networkAccess: networkAccess ? "enabled" : "restricted" };
  if (file_system?.type === "unrestricted") return { type: "readOnly", networkAccess };
  const rules = (file_system?.entries ?? []).map(({ path: { path, value }, access }) => ({
    name: path ?? `:${value?.kind}${value?.subpath ? `/${value.subpath}` : ""}`,
    access,
  }));
  if (
    !rules.some(({ name }) => name === ":root") ||
    rules.some(({ access }) => access !== "read" && access !== "write")
  )
    return null;
  const writable = rules.flatMap(({ name, access }) => (access === "write" ? [name] : []));
  const writesWorkspace = writable.includes(":project_roots") || roots.every((root) => writable.includes(root));
  const carvedOut = rules.some(
    ({ name, access }) =>
      access === "read" && !ALWAYS_PROTECTED.test(name) && writable.some((root) => name.startsWith(`${root}/`)),
  );
  if (!writesWorkspace || carvedOut) return { type: "readOnly", networkAccess };
  return {
    type: "workspaceWrite",
    writableRoots: writable.filter((name) => name.startsWith("/") && !roots.includes(name)),
    networkAccess,
    excludeTmpdirEnvVar: !writable.includes(":tmpdir"),
    excludeSlashTmp: !writable.includes(":slash_tmp"),
  };
}

function sandboxOf(recorded: z.output<typeof Recorded>, roots: string[]): SandboxPolicy | null | undefined {
  if (recorded.permission_profile) return sandboxOfProfile(recorded.permission_profile, roots);
  if (!recorded.sandbox_policy) return undefined;
  const { type, mode, ...fields } = recorded.sandbox_policy;
  return SandboxPolicy.parse({
    ...(renameKeys(fields, toCamel) as object),
    type: toCamel((type ?? mode ?? "").replaceAll("-", "_")),
  });
}

/** No roots means no environment: no commands and no files. */
export const workplaceAt = (
  cwd: string,
  roots: string[],
): Pick<ThreadSettings, "cwd" | "workspaceRoots" | "environments"> => ({
  cwd,
  workspaceRoots: roots,
  environments: roots.length > 0 ? [{ environmentId: "local", cwd, runtimeWorkspaceRoots: roots }] : [],
});

/** `whole` says that the line lists every setting, so that one it leaves out is unset. */
export function applySettings(old: ThreadSettings, payload: unknown, whole: boolean): ThreadSettings {
  const recorded = Recorded.parse(payload);
  const cwd = recorded.cwd ?? old.cwd;
  const roots = recorded.runtime_workspace_roots ?? old.workspaceRoots.map((root) => (root === old.cwd ? cwd : root));
  const given = sandboxOf(recorded, [cwd, ...roots]);
  const sandbox = given === undefined ? old.sandbox : (given ?? READ_ONLY);
  const keepsProfile = !whole && isDeepStrictEqual(sandbox, old.sandbox);
  return {
    ...old,
    model: recorded.model ?? old.model,
    modelProvider: recorded.model_provider_id ?? old.modelProvider,
    effort: recorded.reasoning_effort ?? recorded.effort ?? null,
    ...(whole && { serviceTier: recorded.service_tier ?? null, summary: recorded.reasoning_summary ?? null }),
    ...workplaceAt(cwd, given === null ? [] : roots),
    approvalPolicy: recorded.approval_policy ?? old.approvalPolicy,
    approvalsReviewer: recorded.approvals_reviewer ?? old.approvalsReviewer,
    sandbox,
    permissionProfile: recorded.active_permission_profile ?? (keepsProfile ? old.permissionProfile : null),
  };
}

function profileOf({ sandbox, cwd, workspaceRoots }: ThreadSettings): object {
  if (sandbox.type === "dangerFullAccess") return { type: "disabled" };
  if (sandbox.type === "externalSandbox") return { type: "external", network: sandbox.networkAccess };
  const special = (kind: string, access: string): object => ({ path: { type: "special", value: { kind } }, access });
  const rule = (path: string, access: string): object => ({ path: { type: "path", path }, access });
  const entries = [special("root", "read")];
  if (sandbox.type === "workspaceWrite") {
    for (const root of new Set([cwd, ...workspaceRoots, ...sandbox.writableRoots])) {
      entries.push(rule(root, "write"));
      for (const name of [".git", ".codex"])
        entries.push({ ...rule(`${root}/${name}`, "read"), missing_path_behavior: "skip" });
    }
    if (!sandbox.excludeSlashTmp) entries.push(special("slash_tmp", "write"));
    if (!sandbox.excludeTmpdirEnvVar) entries.push(special("tmpdir", "write"));
  }
  return {
    type: "managed",
    file_system: { type: "restricted", entries },
    network: sandbox.networkAccess ? "enabled" : "restricted",
  };
}

/** The `thread_settings` of a `thread_settings_applied` event. */
export const writeSettings = (settings: ThreadSettings): object => ({
  model: settings.model,
  model_provider_id: settings.modelProvider,
  service_tier: settings.serviceTier,
  approval_policy: settings.approvalPolicy,
  approvals_reviewer: settings.approvalsReviewer,
  permission_profile: profileOf(settings),
  active_permission_profile: settings.permissionProfile,
  cwd: settings.cwd,
  runtime_workspace_roots: settings.workspaceRoots,
  reasoning_effort: settings.effort,
  reasoning_summary: settings.summary,
  collaboration_mode: {
    mode: "default",
    settings: { model: settings.model, reasoning_effort: settings.effort, developer_instructions: null },
  },
});
