// Codex's named permissions, as a mode for the wire and the rules that the sandbox adds to it.
import { type PathRule, pathRuleOf, type SandboxRules } from "../protocol/sandbox-rules.ts";
import type { SandboxPolicy, ThreadSettings } from "../protocol/settings.ts";
import { describeKey, pathIn } from "./layers.ts";
import { networkRulesOf } from "./network-rules.ts";
import type { PermissionsTable } from "./schema.ts";
import type { Stack } from "./stack.ts";
import { configError, entryOf, isTable, merge, type Table } from "./tables.ts";

export type Permissions = Pick<ThreadSettings, "sandbox" | "sandboxRules" | "permissionProfile">;

type Refuse = (what: string) => Error;

const FULL_ACCESS = ":danger-full-access";
const WORKSPACE = ":workspace_roots";
/** Every sandbox shows the system, and has a temporary folder of its own. */
const IMPLIED = [":minimal", ":tmpdir", ":slash_tmp"];
const ACCESS: Record<string, PathRule["access"]> = { read: "read", write: "write", deny: "denied", none: "denied" };

const EXTENSIBLE: Record<string, PermissionsTable> = {
  ":read-only": {},
  ":workspace": { filesystem: { [WORKSPACE]: "write", ":tmpdir": "write", ":slash_tmp": "write" } },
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

/** Each entry of a filesystem table as one name and its access. */
const entriesOf = ({ glob_scan_max_depth: _, ...filesystem }: Table): [string, unknown][] =>
  Object.entries(filesystem).flatMap(([base, access]): [string, unknown][] => {
    const root = base === ":project_roots" ? WORKSPACE : base;
    if (!isTable(access)) return [[root, access]];
    return Object.entries(access).map(([below, inner]) => [below === "." ? root : `${root}/${below}`, inner]);
  });

function ruleOf(stack: Stack, name: string, given: unknown, refuse: Refuse): PathRule {
  const access = typeof given === "string" ? entryOf(ACCESS, given) : undefined;
  if (!access) throw refuse(`gives ${name} the access ${JSON.stringify(given)}. Use "read", "write" or "deny".`);
  const spelled = name.replace(/^:root(\/|$)/, "/").replace(/^:workspace_roots(\/|$)/, "./");
  if (spelled.startsWith(":")) throw refuse(`names ${name}, which Heddle's sandbox does not know.`);
  const rule = pathRuleOf(spelled, access);
  if (rule.glob && access === "write") throw refuse(`can write the glob ${name}. Name a folder instead.`);
  const path = name.startsWith(WORKSPACE)
    ? rule.path.replace(/(.)\/\.?$/, "$1")
    : pathIn(undefined, rule.path, stack.cwd);
  return { ...rule, path };
}

function sandboxOf(stack: Stack, id: string): Omit<Permissions, "permissionProfile"> {
  const refuse: Refuse = (what) => configError(`${describeKey(stack.layers, ["permissions", id])} ${what}`);
  const lineage = lineageOf(stack, id);
  const networkTable = merge(lineage.map((table) => table.network ?? {}));
  const networkAccess = networkTable.enabled === true;
  const allUnixSockets = networkAccess && networkTable.dangerously_allow_all_unix_sockets === true;
  const hasOwnList = Object.keys(networkTable).some((key) => key !== "enabled");
  const network = hasOwnList ? networkRulesOf(stack, `permissions.${id}.network`, networkTable) : undefined;
  const entries = new Map(lineage.flatMap(({ filesystem }) => entriesOf(filesystem ?? {})));
  const maxDepth = lineage.findLast(({ filesystem }) => filesystem?.glob_scan_max_depth)?.filesystem
    ?.glob_scan_max_depth;
  if (maxDepth !== undefined && !Number.isInteger(maxDepth))
    throw refuse("needs a whole number as glob_scan_max_depth.");
  const shut = IMPLIED.find((name) => entries.has(name) && !["read", "write"].includes(String(entries.get(name))));
  if (shut === ":minimal") throw refuse("denies :minimal, without which no command can run.");

  const extraRoots = Object.entries(merge(lineage.map((table) => table.workspace_roots ?? {})))
    .filter(([, isOn]) => isOn)
    .map(([path]) => pathIn(undefined, path, stack.cwd));
  const rules = [...entries]
    .filter(([name]) => !IMPLIED.includes(name))
    .map(([name, access]) => ruleOf(stack, name, access, refuse))
    .map((rule) => (rule.glob && typeof maxDepth === "number" ? { ...rule, maxDepth } : rule))
    .flatMap((rule) => [
      rule,
      ...(rule.path.startsWith("/")
        ? []
        : extraRoots.map((root) => ({ ...rule, path: pathIn(undefined, rule.path, root) }))),
    ]);

  // A profile that starts from nothing, and does not open the whole workspace, shows only what it lists.
  const writesWorkspace = entries.get(WORKSPACE) === "write";
  const listedOnly = !Object.values(EXTENSIBLE).some((table) => table === lineage[0]) && !entries.has(":root");
  const isWritableRoot = ({ path, access }: PathRule): boolean =>
    writesWorkspace && access === "write" && path.startsWith("/");
  const isImplied = ({ path, access }: PathRule): boolean => !listedOnly && path === "." && access === "write";
  const paths = rules.filter((rule) => !isWritableRoot(rule) && !isImplied(rule));
  const sandbox: SandboxPolicy = writesWorkspace
    ? {
        type: "workspaceWrite",
        writableRoots: rules.filter(isWritableRoot).map(({ path }) => path),
        networkAccess,
        excludeTmpdirEnvVar: entries.get(":tmpdir") !== "write",
        excludeSlashTmp: entries.get(":slash_tmp") !== "write",
      }
    : { type: "readOnly", networkAccess };
  const sandboxRules: SandboxRules = {
    paths,
    ...(listedOnly && { listedOnly }),
    ...(network && { network }),
    ...(allUnixSockets && { allUnixSockets }),
  };
  return paths.length > 0 || Object.keys(sandboxRules).length > 1 ? { sandbox, sandboxRules } : { sandbox };
}

export const permissionsOfProfile = (stack: Stack, id: string): Permissions => ({
  ...(id === FULL_ACCESS ? { sandbox: { type: "dangerFullAccess" } } : sandboxOf(stack, id)),
  permissionProfile: {
    id,
    extends: id.startsWith(":") ? null : (entryOf(stack.config.permissions, id)?.extends ?? null),
  },
});
