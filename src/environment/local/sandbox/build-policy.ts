// From a thread's settings and what is on the disk to its policy. Later steps win over earlier ones.
import { basename, dirname, join } from "node:path";
import type { Skill } from "../../../protocol/runtime.ts";
import type { PathRule } from "../../../protocol/sandbox-rules.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { isWithin, lineageOf, presenceOf, realPathOf } from "../files/paths.ts";
import type { Manifest } from "../workspaces/manifest.ts";
import { hostPaths } from "./host-paths.ts";
import { isConfined, type Layout, layoutOf, type SandboxSettings } from "./layout.ts";
import { isVisible, Policy, PROTECTED_NAMES, type Resolved, resolveWithLinks } from "./policy.ts";
import { foldersBehind } from "./repositories.ts";
import { type Findings, globMatcher, NO_FINDINGS } from "./survey.ts";

export interface PolicyInputs {
  home: string;
  settings: SandboxSettings;
  layout?: Layout;
  findings?: Findings;
  worktree?: Worktree | null;
  /** The workspace that the thread works in, which may be an ancestor's. */
  workspace?: Manifest | null;
  /** `[heddle.sandbox] read`. */
  read?: readonly string[];
  skills?: readonly Skill[];
  toolchains?: readonly Resolved[];
  /** The thread's own folder, which holds its `tmp` and its `cache`. */
  scratch?: string;
}

const WIDE_TO_STRICT: PathRule["access"][] = ["write", "read", "denied"];

/** What the user has named for reading can open a folder of credentials, but not what a profile or a parent denies. */
function grantReads(policy: Policy, read: readonly string[], { rules }: Layout): void {
  for (const resolved of read.map(resolveWithLinks)) {
    const isDenied = rules.some(
      ({ path, access, glob }) => access === "denied" && !glob && isWithin(resolved.path, path),
    );
    if (isDenied || isVisible(policy.accessTo(resolved.path))) continue;
    policy.set(resolved.path, "read");
    policy.addLinks(resolved);
  }
}

/** A project's skill must lie in the project, but the user's own may be links to anywhere. */
function revealSkills(policy: Policy, skills: readonly Skill[], { checkouts, named }: Layout): void {
  for (const { path, realPath, scope } of skills) {
    const isProjects = scope === "repo" && [...named, ...checkouts].some((root) => isWithin(path, root));
    if (isProjects) continue;
    const { links, path: now } = resolveWithLinks(path);
    if (now !== realPath || (scope === "repo" && links.some(([link]) => /\/\.(agents|codex)(\/|$)/.test(link))))
      continue;
    const folder = dirname(realPath);
    policy.reveal({ links, path: isWithin(hostPaths().userHome, folder) ? realPath : folder });
  }
}

function protectMetadata(policy: Policy, layout: Layout, { metadata, ownRepositories }: Findings): void {
  const writable = layout.rules.filter(({ access }) => access === "write").map(({ path }) => path);
  const isMetadata = (path: string): boolean =>
    lineageOf(path).some((step) => PROTECTED_NAMES.includes(basename(step)));
  const named = writable.filter(isMetadata);
  const own = ownRepositories.filter((path) => policy.accessTo(path) === "write");
  const isOpen = (path: string): boolean => [...named, ...own].some((folder) => isWithin(path, folder));

  const above = [...new Set([...layout.workspace, ...writable].flatMap(lineageOf))]
    .filter((folder) => policy.accessTo(folder) === "write")
    .flatMap((folder) => PROTECTED_NAMES.map((name) => join(folder, name)));
  for (const path of new Set([...above, ...metadata])) {
    if (presenceOf(path) === "absent") continue;
    // One that a command has pointed at a folder above itself must not freeze the workspace.
    const guarded = [realPathOf(path), ...foldersBehind(realPathOf(path))].filter(
      (each) => !isWithin(dirname(path), each),
    );
    // The `.git` file of a worktree or a submodule is as open as the repository behind it.
    if (!isOpen(guarded.at(-1) ?? path)) for (const each of guarded) if (!isOpen(each)) policy.protect(each);
  }
  for (const path of own) if (policy.accessTo(path) === "write") policy.set(path, "write");
}

/** A workspace's git is its own, and borrows the user's objects. */
function showWorkspace(policy: Policy, { path, source, repositories, layers }: Manifest): void {
  policy.protect(source);
  for (const { folder, gitDir } of repositories) {
    const [objects, dotGit] = [join(gitDir, "objects"), join(path, folder, ".git")];
    if (realPathOf(objects) === objects) policy.reveal({ path: objects, links: [] });
    const isOpen = policy.accessTo(dirname(dotGit)) === "write" && policy.accessTo(dotGit) !== "denied";
    if (isOpen && realPathOf(dotGit) === dotGit) policy.set(dotGit, "write");
  }
  // A mount cannot cover a part of a layer, so one that may hold a denied path stays empty.
  const denied = policy.rules.filter(({ access }) => access === "denied");
  if (policy.patterns.some(({ access }) => access === "denied")) return;
  policy.layers = layers.filter(
    (layer) => isVisible(policy.accessTo(layer.path)) && !denied.some((rule) => isWithin(rule.path, layer.path)),
  );
}

export function buildPolicy(inputs: PolicyInputs): Policy {
  const { settings, findings = NO_FINDINGS, scratch, worktree, workspace } = inputs;
  if (!isConfined(settings)) return Object.assign(new Policy("write"), { layers: workspace?.layers ?? [] });
  const { sandbox, sandboxRules } = settings;
  const layout = inputs.layout ?? layoutOf(settings);
  const host = hostPaths();
  const home = realPathOf(inputs.home);
  const policy = new Policy("hidden");

  const ownsTmp = scratch !== undefined && process.platform === "linux";
  if (ownsTmp) policy.set("/tmp", "hidden");
  if (!sandboxRules?.listedOnly) {
    for (const root of layout.workspace) policy.set(root, sandbox.type === "workspaceWrite" ? "write" : "read");
  }
  const named = layout.rules.toSorted((a, b) => WIDE_TO_STRICT.indexOf(a.access) - WIDE_TO_STRICT.indexOf(b.access));
  // A workspace that is a folder of credentials stays shut, but a rule that names one opens it.
  for (const path of host.secrets) policy.set(path, "denied");
  for (const { path, access, glob } of named) if (!glob) policy.set(path, access);
  policy.set(home, "denied");
  grantReads(policy, inputs.read?.filter((path) => realPathOf(path) !== home) ?? [], layout);
  policy.set(join(home, "skills"), "read");

  for (const path of layout.named) policy.addLinks(resolveWithLinks(path));
  for (const path of layout.repositories) policy.reveal({ path, links: [] });
  for (const resolved of [...host.system, ...(inputs.toolchains ?? [])]) policy.reveal(resolved);
  revealSkills(policy, inputs.skills ?? [], layout);

  for (const rule of named) if (rule.glob) policy.patterns.push({ matches: globMatcher(rule), access: rule.access });
  for (const { path, access } of findings.rules) {
    if (presenceOf(path) === "absent") continue;
    if (access === "read") policy.protect(realPathOf(path));
    else policy.set(realPathOf(path), access);
  }
  protectMetadata(policy, layout, findings);
  // A login shell reads these with a view of the whole disk, and the user's own shell with no sandbox at all.
  for (const path of host.profiles) if (!named.some((rule) => rule.path === path)) policy.protect(path);
  if (worktree) policy.protect(realPathOf(worktree.repository));
  if (workspace) {
    // As in any checkout, a thread in one folder reads the rest, which here lies in the denied home.
    if (!sandboxRules?.listedOnly && policy.accessTo(workspace.path) === "denied") policy.set(workspace.path, "read");
    showWorkspace(policy, workspace);
  }

  if (scratch) for (const name of ["tmp", "cache"]) policy.set(join(scratch, name), "write");
  if (ownsTmp && policy.accessTo("/tmp") === "hidden") {
    const isExcluded = sandbox.type === "workspaceWrite" && sandbox.excludeSlashTmp;
    policy.replaceTmp(join(scratch, "tmp"), isExcluded ? "read" : "write");
  }
  return policy;
}

/** All of the disk but its secrets, and nothing to write. */
export const readAllPolicy = (home: string): Policy =>
  buildPolicy({
    home,
    settings: { sandbox: { type: "readOnly", networkAccess: false }, cwd: "/", workspaceRoots: [], environments: [] },
  });
