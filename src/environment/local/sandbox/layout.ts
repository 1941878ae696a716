// A thread's settings as real paths.
import { isAbsolute, resolve } from "node:path";
import { invalidRequest } from "../../../protocol/errors.ts";
import type { PathRule } from "../../../protocol/sandbox-rules.ts";
import type { ThreadSettings } from "../../../protocol/settings.ts";
import { isWithin, realPathOf, symlinksOn } from "../files/paths.ts";
import { hostPaths } from "./host-paths.ts";
import { repositoryOf } from "./repositories.ts";

export type SandboxSettings = Pick<
  ThreadSettings,
  "sandbox" | "sandboxRules" | "cwd" | "workspaceRoots" | "environments"
>;

export interface Layout {
  /** The working folder and the workspace roots. */
  workspace: string[];
  /** Their checkouts and git folders. */
  repositories: string[];
  /** The checkouts alone. */
  checkouts: string[];
  /** The rules that the settings name, `writableRoots` among them, each with an absolute path. */
  rules: PathRule[];
  /** All of these as the settings spell them. */
  named: string[];
}

/** Where a thread's commands run. A client can give its environment a folder other than the thread's `cwd`. */
export const workingFolderOf = ({ cwd, environments }: SandboxSettings): string => environments[0]?.cwd ?? cwd;

export const isConfined = ({ sandbox }: Pick<ThreadSettings, "sandbox">): boolean =>
  sandbox.type === "readOnly" || sandbox.type === "workspaceWrite";

/** A symlink that a command could have made must not bring a new folder into the sandbox. */
function refusePlantedLinks(granted: Map<string, string>, writable: string[]): void {
  const direct = writable.filter((root) => granted.get(root) === root);
  for (const [named, target] of granted) {
    if (named === target || direct.some((folder) => isWithin(target, folder))) continue;
    const link = symlinksOn(named).find((path) =>
      writable.some((folder) => folder !== target && isWithin(path, folder)),
    );
    if (!link) continue;
    throw invalidRequest(
      `The workspace folder ${named} leads to ${target} through ${link}, a symlink that commands can change. ` +
        "Name the real folder instead.",
    );
  }
}

/** `resolveRoot` resolves a path that the settings open to commands, and may refuse it. */
export function layoutOf(
  settings: SandboxSettings,
  resolveRoot: (path: string) => string = (path) => realPathOf(path),
): Layout {
  const { sandbox, sandboxRules } = settings;
  const roots = [...new Set([workingFolderOf(settings), ...settings.workspaceRoots])];
  const writableRoots = sandbox.type === "workspaceWrite" ? sandbox.writableRoots : [];
  const given = [...writableRoots.map((path): PathRule => ({ path, access: "write" })), ...(sandboxRules?.paths ?? [])];
  const absolute = given.flatMap((rule) =>
    isAbsolute(rule.path) ? [rule] : roots.map((root) => ({ ...rule, path: resolve(root, rule.path) })),
  );
  const grants = absolute.filter(({ access, glob }) => access !== "denied" && !glob).map(({ path }) => path);
  const granted = new Map([...roots, ...grants].map((path) => [path, resolveRoot(path)]));
  const real = (path: string): string => granted.get(path) ?? realPathOf(path);

  const workspace = roots.map(real);
  const rules = absolute.map((rule) => ({ ...rule, path: real(rule.path) }));
  const writable = rules.filter(({ access }) => access === "write").map(({ path }) => path);
  refusePlantedLinks(granted, sandbox.type === "workspaceWrite" ? [...workspace, ...writable] : writable);
  const found = sandboxRules?.listedOnly ? [] : workspace.map((root) => repositoryOf(root, hostPaths().userHome));
  const checkouts = found.flatMap((folders) => folders.slice(0, 1));
  return { workspace, repositories: found.flat(), checkouts, rules, named: [...granted.keys()] };
}
