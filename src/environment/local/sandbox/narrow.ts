// A subagent's folder and permissions, which never exceed its parent's.
import { join, relative, resolve } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { ThreadConfig } from "../../../protocol/runtime.ts";
import type { SandboxMode } from "../../../protocol/sandbox-mode.ts";
import {
  domainListsOf,
  type NetworkRules,
  type PathRule,
  pathRuleOf,
  type Restrictions,
  type SandboxRules,
} from "../../../protocol/sandbox-rules.ts";
import type { SandboxPolicy, ThreadSettings } from "../../../protocol/settings.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { entryAt, isWithin, realPathOf } from "../files/paths.ts";
import { buildPolicy } from "./build-policy.ts";
import { hostPaths } from "./host-paths.ts";
import { layoutOf, workingFolderOf } from "./layout.ts";
import { isVisible, type Policy } from "./policy.ts";
import { repositoryOf } from "./repositories.ts";

export interface WantedSandbox {
  /** Relative to the parent's. With a worktree, the folder in it that `createWorktree` gave. */
  cwd?: string;
  sandbox?: SandboxMode;
  restrict?: Restrictions;
  worktree?: Worktree;
}

type WorkspaceWrite = Extract<SandboxPolicy, { type: "workspaceWrite" }>;

const NARROW_TO_WIDE: SandboxMode[] = ["read-only", "workspace-write", "danger-full-access"];
const MODES: Record<SandboxPolicy["type"], SandboxMode> = {
  readOnly: "read-only",
  workspaceWrite: "workspace-write",
  externalSandbox: "danger-full-access",
  dangerFullAccess: "danger-full-access",
};
const PLAIN_WORKSPACE: WorkspaceWrite = {
  type: "workspaceWrite",
  writableRoots: [],
  networkAccess: false,
  excludeTmpdirEnvVar: false,
  excludeSlashTmp: false,
};

/** Only a sandbox can hold a child to a worktree or to restrictions. */
function modeFor(parent: SandboxPolicy, wanted: WantedSandbox): SandboxMode {
  const parentMode = MODES[parent.type];
  const mode = wanted.sandbox ?? parentMode;
  if (NARROW_TO_WIDE.indexOf(mode) > NARROW_TO_WIDE.indexOf(parentMode)) {
    throw invalidRequest(`A subagent cannot have the sandbox ${mode}: its parent has only ${parentMode}.`);
  }
  return (wanted.worktree || wanted.restrict) && mode === "danger-full-access" ? "workspace-write" : mode;
}

function sandboxFor(parent: SandboxPolicy, mode: SandboxMode, keepsRoot: (root: string) => boolean): SandboxPolicy {
  if (mode === "danger-full-access") return parent;
  if (mode === "read-only") return parent.type === "readOnly" ? parent : { type: "readOnly", networkAccess: false };
  const inherited = parent.type === "workspaceWrite" ? parent : PLAIN_WORKSPACE;
  return { ...inherited, writableRoots: inherited.writableRoots.map((root) => realPathOf(root)).filter(keepsRoot) };
}

function checkFolder(parent: Policy, cwd: string, mode: SandboxMode): void {
  if (!isVisible(parent.fileAccess(cwd))) {
    throw invalidRequest(`A subagent cannot work in ${cwd}: it is hidden from its parent.`);
  }
  if (!entryAt(cwd)?.isDirectory()) throw invalidRequest(`A subagent cannot work in ${cwd}: there is no such folder.`);
  if (mode !== "read-only" && parent.fileAccess(cwd) !== "write") {
    throw invalidRequest(
      `A subagent cannot write in ${cwd}: it is outside its parent's writable roots. ` +
        'Choose a folder inside them, or the sandbox "read-only".',
    );
  }
}

/** The parent's rules as absolute paths, which mean the same wherever the child works. */
function inheritedRules(parent: ThreadSettings, { worktree }: WantedSandbox): PathRule[] {
  const { rules } = layoutOf({ ...parent, sandbox: { type: "dangerFullAccess" } });
  if (!worktree) return rules;
  const [from, to] = [realPathOf(worktree.repository), realPathOf(worktree.path)];
  // A worktree is a copy of the checkout, and its files get the rules of the originals.
  return rules.flatMap((rule) => {
    if (isWithin(rule.path, from)) return [rule, { ...rule, path: join(to, relative(from, rule.path)) }];
    if (!rule.glob || !isWithin(from, rule.path)) return [rule];
    return [rule, { ...rule, path: to, glob: `**/${rule.glob.split("/").at(-1)}`, maxDepth: undefined }];
  });
}

/** A restriction also takes what a deeper rule grants. A read-only path that the parent cannot see grants nothing. */
function restricted(rules: PathRule[], restrictions: PathRule[], parent: Policy): PathRule[] {
  const over = (rule: PathRule): PathRule[] =>
    restrictions.filter(({ path, glob }) => !glob && isWithin(rule.path, path));
  const kept = rules.flatMap((rule): PathRule[] => {
    if (rule.access === "denied" || over(rule).length === 0) return [rule];
    return over(rule).some(({ access }) => access === "denied") ? [] : [{ ...rule, access: "read" }];
  });
  const isNarrowing = (rule: PathRule): boolean =>
    rule.access === "denied" ||
    rule.glob !== undefined ||
    (isVisible(parent.fileAccess(rule.path)) && !over(rule).some(({ access }) => access === "denied"));
  return [...kept, ...restrictions.filter(isNarrowing)];
}

/** The parent's lists go with the child even where they come from config, which may differ in the child's folder. */
function listsFor(config: ThreadConfig, { network }: Restrictions): NetworkRules[] | undefined {
  const inherited = config.settings.sandboxRules?.network ?? domainListsOf(config) ?? undefined;
  if (!network) return inherited;
  return [...(inherited ?? []), { allow: network, deny: [], limited: false, allowLocal: false, closed: true }];
}

/** A list of hosts gives no network to a child whose parent has none. */
function withNetwork(sandbox: SandboxPolicy, parent: SandboxPolicy, { network }: Restrictions): SandboxPolicy {
  if (network === undefined || (sandbox.type !== "readOnly" && sandbox.type !== "workspaceWrite")) return sandbox;
  const parentHas = parent.type === "dangerFullAccess" || [true, "enabled"].includes(parent.networkAccess);
  return { ...sandbox, networkAccess: network !== false && parentHas };
}

const lower = (first: number | undefined, second: number | undefined): number | undefined =>
  first && second ? Math.min(first, second) : (first ?? second);

/**
 * Throws if the child would get more than its parent has. A child given a folder or a worktree has that as its only
 * root. All its roots are real paths, so that one later replaced by a symlink can be told.
 */
export function narrowSandbox(config: ThreadConfig, wanted: WantedSandbox, home: string): ThreadSettings {
  const { settings: parent, runtime } = config;
  const { worktree, restrict = {} } = wanted;
  const mode = modeFor(parent.sandbox, wanted);
  const moved = wanted.cwd !== undefined || worktree !== undefined;
  if (moved && parent.environments.length === 0) {
    throw invalidRequest("A subagent cannot have a folder or a worktree: its parent has no environment.");
  }
  const cwd = realPathOf(resolve(worktree?.path ?? workingFolderOf(parent), wanted.cwd ?? "."));
  const root = worktree ? realPathOf(worktree.path) : cwd;
  if (!isWithin(cwd, root)) throw invalidRequest(`A subagent cannot work in ${cwd}: it is outside its worktree.`);
  // Building the policy also refuses a parent whose own roots have been redirected.
  const parentPolicy = buildPolicy({ home, settings: parent, read: runtime.sandbox.read });
  if (moved && !worktree) checkFolder(parentPolicy, cwd, mode);
  if (worktree && !isVisible(parentPolicy.accessTo(realPathOf(worktree.repository)))) {
    throw invalidRequest(
      `A subagent cannot have a worktree of ${worktree.repository}: its parent sees only part of it.`,
    );
  }

  const restrictions = [
    ...(restrict.deny ?? []).map((pattern) => pathRuleOf(pattern, "denied")),
    ...(restrict.read_only ?? []).map((pattern) => pathRuleOf(pattern, "read")),
  ].map((rule) => ({
    ...rule,
    path: realPathOf(
      resolve(
        cwd,
        rule.path.replace(/^~(?=\/|$)/, () => hostPaths().userHome),
      ),
    ),
  }));
  const workspaceRoots = moved ? [root] : parent.workspaceRoots.map((path) => realPathOf(path));
  const mayWrite = (path: string): boolean => wanted.sandbox !== "read-only" && (!moved || isWithin(path, root));
  const inherited = inheritedRules(parent, wanted).map(
    (rule): PathRule => (rule.access === "write" && !mayWrite(rule.path) ? { ...rule, access: "read" } : rule),
  );
  // A restriction above a root must not be undone by the root's own, deeper rule.
  const roots = [cwd, ...workspaceRoots].flatMap((path) =>
    restrictions
      .filter((rule) => !rule.glob && rule.path !== path && isWithin(path, rule.path))
      .map((rule) => ({ ...rule, path })),
  );
  // A sandbox shows the repository around its roots, which for a moved child may be more than its parent sees.
  const showsMore =
    moved &&
    !worktree &&
    repositoryOf(root, hostPaths().userHome).some((path) => !isVisible(parentPolicy.accessTo(path)));
  const listedOnly = !worktree && (showsMore || parent.sandboxRules?.listedOnly);
  if (listedOnly && moved) inherited.push({ path: root, access: mode === "read-only" ? "read" : "write" });

  const paths = [...restricted(inherited, restrictions, parentPolicy), ...roots];
  const rules: SandboxRules = {
    ...parent.sandboxRules,
    paths,
    listedOnly: listedOnly || undefined,
    network: listsFor(config, restrict),
    maxProcesses: lower(parent.sandboxRules?.maxProcesses, restrict.max_processes),
    maxMemoryMb: lower(parent.sandboxRules?.maxMemoryMb, restrict.max_memory_mb),
  };
  const isRestricted = (path: string): boolean => restrictions.some((rule) => !rule.glob && isWithin(path, rule.path));
  const sandbox = sandboxFor(parent.sandbox, mode, (path) => !moved && !isRestricted(path));
  const hasRules = parent.sandboxRules || wanted.restrict || listedOnly || rules.network;
  return {
    ...parent,
    cwd,
    workspaceRoots,
    environments: parent.environments.map((environment) => ({
      ...environment,
      cwd,
      runtimeWorkspaceRoots: workspaceRoots,
    })),
    sandbox: withNetwork(sandbox, parent.sandbox, restrict),
    // Stored settings are JSON, and equal ones are shared, so no field may be undefined.
    ...(hasRules && { sandboxRules: JSON.parse(JSON.stringify(rules)) }),
    permissionProfile:
      !moved && !wanted.restrict && mode === MODES[parent.sandbox.type] ? parent.permissionProfile : null,
  };
}
