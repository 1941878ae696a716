// Codex's named permissions, as far as a SandboxPolicy can say the same. The rest is refused, never widened.
import type { SandboxPolicy, ThreadSettings } from "../protocol/settings.ts";
import { describeKey, pathIn } from "./layers.ts";
import type { PermissionsTable } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { configError, entryOf, isTable, merge, type Table } from "./tables.ts";

export type Permissions = Pick<ThreadSettings, "sandbox" | "permissionProfile">;

const FULL_ACCESS = ":danger-full-access";
const WORKSPACE = ":workspace_roots";

const EXTENSIBLE: Record<string, PermissionsTable> = {
  ":read-only": { filesystem: { ":root": "read" } },
  ":workspace": {
    filesystem: { ":root": "read", [WORKSPACE]: { ".": "write" }, ":tmpdir": "write", ":slash_tmp": "write" },
  },
};

export const BUILT_IN_PROFILES = [...Object.keys(EXTENSIBLE), FULL_ACCESS];

/** A profile and those that it extends, the base first. */
function lineageOf({ config }: Stack, id: string): PermissionsTable[] {
  const lineage: PermissionsTable[] = [];
  for (let name: string | undefined = id; name !== undefined; name = lineage[0]?.extends) {
    const table = entryOf(EXTENSIBLE, name) ?? entryOf(config.permissions, name);
    if (name === FULL_ACCESS) throw configError(`permissions profile \`${id}\` cannot extend \`${FULL_ACCESS}\``);
    if (!table) throw configError(`permissions refer to undefined profile \`${name}\`: add [permissions.${name}]`);
    if (lineage.includes(table)) throw configError(`permissions profile \`${name}\` extends itself`);
    lineage.unshift(table);
  }
  return lineage;
}

/** Each rule of a filesystem table as one path and its access. */
const rulesOf = (filesystem: Table): [string, unknown][] =>
  Object.entries(filesystem).flatMap(([base, access]): [string, unknown][] => {
    if (base === "glob_scan_max_depth") return [];
    const root = base === ":project_roots" ? WORKSPACE : base;
    if (!isTable(access)) return [[root, access]];
    return Object.entries(access).map(([below, inner]) => [below === "." ? root : `${root}/${below}`, inner]);
  });

function policyOf(stack: Stack, id: string): SandboxPolicy {
  const refuse = (what: string): Error =>
    configError(
      `${describeKey(stack.layers, ["permissions", id])} ${what}, which Heddle's sandbox cannot enforce. ` +
        "Simplify the profile or choose another.",
    );
  const lineage = lineageOf(stack, id);
  const { enabled, ...limits } = merge(lineage.map(({ network }) => network ?? {}));
  const networkAccess = enabled === true;
  if (networkAccess && Object.keys(limits).length > 0) throw refuse(`limits the network by ${Object.keys(limits)}`);

  const rules = new Map(lineage.flatMap(({ filesystem }) => rulesOf(filesystem ?? {})));
  if (rules.get(":root") !== "read") throw refuse('does not have ":root" = "read"');
  const writable = [...rules.keys()].filter((path) => rules.get(path) === "write");
  for (const [path, access] of rules) {
    if (access !== "read" && access !== "write") throw refuse(`denies reading ${path}`);
    const readOnlyAnyway = [
      ":root",
      ":minimal",
      ":tmpdir",
      ":slash_tmp",
      WORKSPACE,
      `${WORKSPACE}/.git`,
      `${WORKSPACE}/.codex`,
    ];
    if (access === "read" && writable.length > 0 && !readOnlyAnyway.includes(path)) {
      throw refuse(`keeps ${path} read-only among writable folders`);
    }
  }
  if (writable.length === 0) return { type: "readOnly", networkAccess };
  if (!writable.includes(WORKSPACE)) throw refuse(`can write ${writable[0]} but not the whole workspace`);

  const extraRoots = Object.entries(merge(lineage.map((table) => table.workspace_roots ?? {})));
  const named = (path: string): boolean =>
    [WORKSPACE, ":tmpdir", ":slash_tmp"].includes(path) || path.startsWith(`${WORKSPACE}/`);
  const roots = [...writable.filter((path) => !named(path)), ...extraRoots.flatMap(([path, on]) => (on ? [path] : []))];
  const odd = roots.find((path) => /^:|[*?]/.test(path));
  if (odd) throw refuse(`can write ${odd}`);
  return {
    type: "workspaceWrite",
    writableRoots: roots.map((path) => pathIn(undefined, path, stack.cwd)),
    networkAccess,
    excludeTmpdirEnvVar: !writable.includes(":tmpdir"),
    excludeSlashTmp: !writable.includes(":slash_tmp"),
  };
}

export const permissionsOfProfile = (stack: Stack, id: string): Permissions => ({
  sandbox: id === FULL_ACCESS ? { type: "dangerFullAccess" } : policyOf(stack, id),
  permissionProfile: {
    id,
    extends: id.startsWith(":") ? null : (entryOf(stack.config.permissions, id)?.extends ?? null),
  },
});
