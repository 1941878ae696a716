import type { PageRequest } from "../../protocol/paging.ts";
import type { ConfigLoader } from "../config-loader.ts";
import { BUILT_IN_PROFILES, permissionsOfProfile } from "../permission-profiles.ts";
import type { Stack } from "../stack.ts";
import { type OffsetPage, offsetPage } from "./offset-page.ts";

function isEnforceable(stack: Stack, id: string): boolean {
  try {
    permissionsOfProfile(stack, id);
    return true;
  } catch {
    return false;
  }
}

/** `permissionProfile/list`. A profile that the sandbox cannot enforce is listed as not allowed. */
export function listPermissionProfiles(
  loader: ConfigLoader,
  params: PageRequest & { cwd?: string | null },
): OffsetPage<{ id: string; description: string | null; allowed: boolean }> {
  const stack = loader.stack(params.cwd);
  const custom = stack.config.permissions ?? {};
  const profiles = [...new Set([...BUILT_IN_PROFILES, ...Object.keys(custom).sort()])].map((id) => ({
    id,
    description: custom[id]?.description ?? null,
    allowed: isEnforceable(stack, id),
  }));
  return offsetPage(profiles, params);
}
