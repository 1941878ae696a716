// What the server does with workspaces, in terms of threads and their configs. It is loaded at the first use.
import { HeddleError, invalidRequest } from "../../../protocol/errors.ts";
import type { ThreadConfig } from "../../../protocol/runtime.ts";
import type { ThreadSettings } from "../../../protocol/settings.ts";
import type { Worktree } from "../../../protocol/thread.ts";
import type { WorkspaceOptions } from "../../../protocol/workspaces.ts";
import type { Environment } from "../../environment.ts";
import { runToEnd } from "../../run-to-end.ts";
import { isWithin, realPathOf } from "../files/paths.ts";
import { LocalExecutor } from "../local-executor.ts";
import { isConfined } from "../sandbox/layout.ts";
import { narrowSandbox } from "../sandbox/narrow.ts";
import { closeWorkspace } from "./close.ts";
import { createWorkspace } from "./create.ts";
import { mergeWorkspace } from "./merge.ts";
import { sightOf } from "./source.ts";
import { updateWorkspace } from "./update.ts";
import { type Host, Workspace } from "./workspace.ts";

export { closeWorkspace, discardWorkspace } from "./close.ts";
export { diffWorkspace } from "./diff.ts";
export { convertLinkedWorktree } from "./linked-worktree.ts";
export { claimUnfinished, noteFinished, noteUnfinished } from "./unfinished.ts";
export { Workspace };

const SETUP_LIMITS = { timeoutMs: 30 * 60_000, maxOutputBytes: 16 << 20 };
const SHOWN_OUTPUT_BYTES = 4000;

export interface Tenant {
  id: string;
  /** The root of its tree. */
  sessionId: string;
  /** The start of its branch's name. */
  name: string;
  /** What it would have in its parent's folder. */
  config: ThreadConfig;
}

async function withEnvironment<Result>(
  { launcher, home }: Host,
  sessionId: string,
  config: ThreadConfig,
  work: (environment: Environment) => Promise<Result>,
): Promise<Result> {
  const executor = new LocalExecutor(launcher, home, { agent: null, sessionId });
  try {
    return await work(executor.environment(config));
  } finally {
    await executor.close();
  }
}

/** A root keeps the sandbox and the further folders that its user chose. */
function rootSettings(wanted: ThreadSettings, moved: ThreadSettings, { repository }: Worktree): ThreadSettings {
  const others = wanted.workspaceRoots.filter((root) => {
    const real = realPathOf(root);
    return !isWithin(real, repository) && !isWithin(repository, real);
  });
  const workspaceRoots = [...moved.workspaceRoots, ...others];
  const environments = moved.environments.map((each) => ({ ...each, runtimeWorkspaceRoots: workspaceRoots }));
  return { ...moved, sandbox: wanted.sandbox, workspaceRoots, environments };
}

/** What the command changes is part of the workspace's start, and none of its agent's work. */
async function setUp(host: Host, { id, sessionId }: Tenant, config: ThreadConfig, script: string): Promise<void> {
  const { code, error, stdout, timedOut } = await withEnvironment(host, sessionId, config, (environment) => {
    const program = { script, shell: environment.shell, login: config.runtime.sandbox.allowLoginShell };
    const request = { program, cwd: environment.cwd, io: "merged" as const };
    return runToEnd((listeners) => environment.start(request, listeners), SETUP_LIMITS);
  });
  if (code !== 0) {
    const how = timedOut ? "took over 30 minutes" : `failed with exit code ${code}`;
    throw invalidRequest(`The set-up command ${how}. ${error ?? ""}\n${stdout.subarray(-SHOWN_OUTPUT_BYTES)}`.trim());
  }
  await Workspace.use(host, id, async (workspace) => {
    await workspace.save("Set up the workspace");
    for (const repository of workspace.manifest.repositories) repository.base = repository.merged = repository.tip;
    workspace.manifest.settingUp = false;
    await workspace.write();
  });
}

/** Makes a thread's workspace, and returns the config that holds the thread to it. */
export async function moveIntoWorkspace(
  host: Host,
  tenant: Tenant,
  { base, setup }: WorkspaceOptions,
): Promise<{ worktree: Worktree; config: ThreadConfig }> {
  const { id, name, config } = tenant;
  const { settings } = config;
  const isRoot = id === tenant.sessionId;
  const terms = isRoot ? { confined: isConfined(settings), rootSettings: settings } : { confined: true };
  const { worktree, cwd } = await createWorkspace(host, {
    id,
    name,
    settings,
    base,
    settingUp: Boolean(setup),
    ...terms,
  });
  const narrowed = narrowSandbox(config, { cwd, worktree }, host.home);
  const moved = { ...config, settings: isRoot ? rootSettings(settings, narrowed, worktree) : narrowed };
  if (setup) await setUp(host, tenant, moved, setup);
  return { worktree, config: moved };
}

export async function merge(workspace: Workspace, sessionId: string, parent: ThreadConfig): Promise<string[]> {
  const { host, manifest } = workspace;
  const sees = sightOf(host.home, parent.settings, manifest.source);
  const conflicts = await withEnvironment(host, sessionId, parent, (environment) =>
    mergeWorkspace(workspace, { environment, sees }),
  );
  // A closed workspace's branch was kept only for this.
  if (manifest.closed) await closeWorkspace(workspace);
  return conflicts;
}

/** What is hidden from the parent or from the thread itself stays out. */
export function update(
  workspace: Workspace,
  sessionId: string,
  parent: ThreadConfig,
  own: ThreadConfig,
): Promise<string[]> {
  const { host, manifest } = workspace;
  const sights = [parent, own].map(({ settings }) => sightOf(host.home, settings, manifest.source));
  const sees = (path: string): boolean => sights.every((sight) => sight(path));
  // The parent's changes also reach the files that the thread itself may only read.
  return withEnvironment(host, sessionId, own, (environment) =>
    updateWorkspace(workspace, environment.unconfined(), sees),
  );
}

/** A full disk or a locked folder is an expected failure. Anything else stays the bug that it is. */
export function explain(cause: unknown): never {
  const isSystems = cause instanceof Error && "syscall" in cause;
  throw isSystems ? new HeddleError("internal", `The workspace failed: ${cause.message}`, { cause }) : cause;
}
