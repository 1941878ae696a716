// A subagent's place and permissions, which never exceed its parent's.
import { resolve } from "node:path";
import { resolveHome } from "../../../config/home.ts";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { SandboxMode } from "../../../protocol/sandbox-mode.ts";
import type { SandboxPolicy, ThreadSettings } from "../../../protocol/settings.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import { entryAt, isWithin, realPathOf } from "../files/paths.ts";
import { Policy, temporaryFolders, workingFolderOf } from "./policy.ts";

export { checkSandbox } from "./sandbox.ts";

export interface WantedSandbox {
  /** Relative to the parent's. With a worktree, the folder in it that `createWorktree` gave. */
  cwd?: string;
  sandbox?: SandboxMode;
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

function modeFor(parent: SandboxPolicy, wanted: WantedSandbox): SandboxMode {
  const parentMode = MODES[parent.type];
  const mode = wanted.sandbox ?? parentMode;
  if (NARROW_TO_WIDE.indexOf(mode) > NARROW_TO_WIDE.indexOf(parentMode)) {
    throw invalidRequest(`A subagent cannot have the sandbox ${mode}: its parent has only ${parentMode}.`);
  }
  return wanted.worktree && mode === "danger-full-access" ? "workspace-write" : mode;
}

/** Leaves out a temporary folder that overlaps the parent's checkout, for the child's own children too. */
function awayFrom(checkout: string, sandbox: WorkspaceWrite): WorkspaceWrite {
  const overlaps = (folder: string | null): boolean =>
    folder !== null && (isWithin(checkout, folder) || isWithin(folder, checkout));
  const { slashTmp, tmpdir } = temporaryFolders();
  return {
    ...sandbox,
    excludeSlashTmp: sandbox.excludeSlashTmp || overlaps(slashTmp),
    excludeTmpdirEnvVar: sandbox.excludeTmpdirEnvVar || overlaps(tmpdir),
  };
}

function sandboxFor(parent: SandboxPolicy, mode: SandboxMode, moved: boolean, worktree?: Worktree): SandboxPolicy {
  if (mode === "danger-full-access") return parent;
  if (mode === "read-only") return parent.type === "readOnly" ? parent : { type: "readOnly", networkAccess: false };
  const inherited = parent.type === "workspaceWrite" ? parent : PLAIN_WORKSPACE;
  const sandbox = { ...inherited, writableRoots: moved ? [] : inherited.writableRoots.map((root) => realPathOf(root)) };
  return worktree ? awayFrom(realPathOf(worktree.repository), sandbox) : sandbox;
}

function checkFolder(parent: Policy, cwd: string, mode: SandboxMode): void {
  if (!parent.canRead(cwd)) throw invalidRequest(`A subagent cannot work in ${cwd}: it is hidden from its parent.`);
  if (!entryAt(cwd)?.isDirectory()) throw invalidRequest(`A subagent cannot work in ${cwd}: there is no such folder.`);
  if (mode !== "read-only" && !parent.canWrite(cwd)) {
    throw invalidRequest(
      `A subagent cannot write in ${cwd}: it is outside its parent's writable roots. ` +
        'Choose a folder inside them, or the sandbox "read-only".',
    );
  }
}

/**
 * Throws if the child would get more than its parent has. A child given a folder or a worktree has that as its only
 * root. All its roots are real paths, so that one later replaced by a symlink can be told.
 */
export function narrowSandbox(parent: ThreadSettings, wanted: WantedSandbox, home?: string): ThreadSettings {
  const { worktree } = wanted;
  const mode = modeFor(parent.sandbox, wanted);
  const moved = wanted.cwd !== undefined || worktree !== undefined;
  if (moved && parent.environments.length === 0) {
    throw invalidRequest("A subagent cannot have a folder or a worktree: its parent has no environment.");
  }
  const cwd = realPathOf(resolve(worktree?.path ?? workingFolderOf(parent), wanted.cwd ?? "."));
  const root = worktree ? realPathOf(worktree.path) : cwd;
  if (!isWithin(cwd, root)) throw invalidRequest(`A subagent cannot work in ${cwd}: it is outside its worktree.`);
  // Building the policy also refuses a parent whose own roots have been redirected.
  const parentPolicy = new Policy({ home: home ?? resolveHome(), settings: parent });
  if (moved && !worktree) checkFolder(parentPolicy, cwd, mode);

  const workspaceRoots = moved ? [root] : parent.workspaceRoots.map((path) => realPathOf(path));
  return {
    ...parent,
    cwd,
    workspaceRoots,
    environments: parent.environments.map((environment) => ({
      ...environment,
      cwd,
      runtimeWorkspaceRoots: workspaceRoots,
    })),
    sandbox: sandboxFor(parent.sandbox, mode, moved, worktree),
    permissionProfile: !moved && mode === MODES[parent.sandbox.type] ? parent.permissionProfile : null,
  };
}
