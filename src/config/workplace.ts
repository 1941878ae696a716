import { resolve } from "node:path";
import { invalidRequest } from "../protocol/errors.ts";
import type { SettingsRequest, ThreadSettings } from "../protocol/settings.ts";

export type Workplace = Pick<ThreadSettings, "cwd" | "workspaceRoots" | "environments">;

const LOCAL = "local";

/** Where a thread works. When its cwd changes, the roots and the environment that were at the old one follow. */
export function chooseWorkplace(serverCwd: string, request: SettingsRequest, stored: Partial<Workplace>): Workplace {
  const cwd = request.cwd ? resolve(serverCwd, request.cwd) : (stored.cwd ?? serverCwd);
  if (cwd.includes("\0")) throw invalidRequest("cwd must not hold a NUL character");
  const follow = (path: string): string => (path === stored.cwd ? cwd : path);
  const tidy = (paths: string[]): string[] => [...new Set(paths.map((path) => resolve(path)))];
  const keptRoots = stored.environments?.length === 0 ? [cwd] : (stored.workspaceRoots?.map(follow) ?? [cwd]);

  const chosen = request.environments ??
    stored.environments?.map((kept) => ({ ...kept, cwd: follow(kept.cwd), runtimeWorkspaceRoots: undefined })) ?? [
      { environmentId: LOCAL, cwd, runtimeWorkspaceRoots: undefined },
    ];
  const environments = chosen.map(({ environmentId, cwd: folder, runtimeWorkspaceRoots }, index) => {
    if (environmentId !== LOCAL)
      throw invalidRequest(`unknown environment id \`${environmentId}\`: only \`${LOCAL}\` exists`);
    if (index > 0) throw invalidRequest(`duplicate environment id \`${LOCAL}\``);
    const roots =
      runtimeWorkspaceRoots ?? request.runtimeWorkspaceRoots ?? (request.environments && folder ? [folder] : keptRoots);
    return { environmentId, cwd: resolve(folder ?? cwd), runtimeWorkspaceRoots: tidy(roots) };
  });
  return { cwd, workspaceRoots: environments[0]?.runtimeWorkspaceRoots ?? [], environments };
}
