// What a permission profile or a parent adds to a sandbox mode. The wire's SandboxPolicy has no room for it.
import * as z from "zod";

export const PathRule = z.object({
  /** Absolute, or relative to each workspace root. */
  path: z.string(),
  /** The rule then holds for what matches this below `path`, down to `maxDepth` folders. */
  glob: z.string().optional(),
  maxDepth: z.int().optional(),
  access: z.enum(["denied", "read", "write"]),
});
export type PathRule = z.output<typeof PathRule>;

/** A host or an address, `*.domain`, `**.domain` or `*`. */
export const HostPattern = z.string().regex(/^(\*|(\*\*?\.)?[^\s*/:@?#]+|\[?[\da-f.]*:[\da-f.]*:[\da-f:.]*\]?)$/i);

export const NetworkRules = z.object({
  allow: z.array(z.string()),
  deny: z.array(z.string()),
  /** Only methods that read. */
  limited: z.boolean(),
  /** A pattern may lead to a local address. */
  allowLocal: z.boolean(),
  /** Nobody is asked about an unlisted host. */
  closed: z.boolean().optional(),
});
export type NetworkRules = z.output<typeof NetworkRules>;

export const SandboxRules = z.object({
  /** The deepest rule holds, and of two for one path the stricter. */
  paths: z.array(PathRule),
  /** The workspace and its repository get nothing but what `paths` says. */
  listedOnly: z.boolean().optional(),
  /** With network access, a request must pass every one of these. */
  network: z.array(NetworkRules).optional(),
  allUnixSockets: z.boolean().optional(),
  /** These lower the configured limits. */
  maxProcesses: z.int().positive().optional(),
  maxMemoryMb: z.int().positive().optional(),
});
export type SandboxRules = z.output<typeof SandboxRules>;

/** What still holds once a thread leaves its profile for a plain mode: all that hides or limits, and no grant. */
export function restrictionsOf(rules: SandboxRules | undefined): SandboxRules | undefined {
  if (!rules) return undefined;
  const { paths, listedOnly: _, allUnixSockets: __, ...limits } = rules;
  return { ...limits, paths: paths.filter(({ access }) => access === "denied") };
}

/** `[heddle.sandbox]`, and the other settings of a sandbox that are read afresh at each load. */
export interface SandboxConfig {
  read: string[];
  /** Null leaves it to the machine's size. */
  maxProcesses: number | null;
  maxMemoryMb: number | null;
  /** For a thread whose own rules have no list. */
  network?: NetworkRules[];
  maskSecrets: boolean;
  allowLoginShell: boolean;
}

/** What a parent can take from a subagent, beyond its mode and its folder. */
export const Restrictions = z.strictObject({
  deny: z.array(z.string().min(1)).max(256).optional().describe("Paths or globs that it cannot read."),
  read_only: z.array(z.string().min(1)).max(256).optional(),
  network: z
    .union([z.literal(false), z.array(HostPattern).max(256)])
    .optional()
    .describe("None, or only these hosts."),
  max_processes: z.int().positive().optional(),
  max_memory_mb: z.int().positive().optional(),
});
export type Restrictions = z.output<typeof Restrictions>;

/** Splits a path that may hold a glob at the first folder with one. */
export function pathRuleOf(pattern: string, access: PathRule["access"]): PathRule {
  const names = pattern.replace(/(^|\/)\*\*$/, "$1.").split("/");
  const first = names.findIndex((name) => /[*?[{]/.test(name));
  if (first < 0) return { path: names.join("/"), access };
  const glob = names.slice(first).join("/").replace(/\/\.$/, "");
  return { path: first === 0 ? "." : names.slice(0, first).join("/") || "/", glob, access };
}

/** The domain lists that bind a thread's commands. Null if they have no network, or all of it. */
export function domainListsOf(config: {
  settings: { sandbox: { type: string; networkAccess?: unknown }; sandboxRules?: SandboxRules };
  runtime: { sandbox: SandboxConfig };
}): NetworkRules[] | null {
  const { sandbox, sandboxRules } = config.settings;
  return (sandbox.networkAccess === true && (sandboxRules?.network ?? config.runtime.sandbox.network)) || null;
}
