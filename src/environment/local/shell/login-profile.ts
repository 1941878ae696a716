// What the user's login profile sets up. Version managers make it slow, so it is read once, and commands get the result.
import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";
import { logError } from "../../../support/log.ts";
import { runToEnd } from "../../run-to-end.ts";
import { entryAt } from "../files/paths.ts";
import type { Launcher, SpawnSpec } from "../process/launcher.ts";
import { hostPaths } from "../sandbox/host-paths.ts";
import { commandEnvironment, withoutSecrets } from "./variables.ts";

export interface LoginProfile {
  /** The whole environment, without secrets. */
  env: Record<string, string>;
  /** The source of the shell functions that it defines, such as `nvm`, and their names. */
  functions: string;
  functionNames: Set<string>;
}

export interface ProfileQuery {
  shell: string;
  policy: ShellEnvironmentPolicy;
  /** Puts the login shell into a sandbox of `owner`; null runs it as it is. */
  confine: ((spec: SpawnSpec, owner: string) => SpawnSpec) | null;
}

const LIMITS = { timeoutMs: 30_000, maxOutputBytes: 4 << 20 };
/** The shell sets these for itself. */
const TRANSIENT = ["_", "OLDPWD", "PWD", "SHLVL"];

const plainProfiles = new WeakMap<ShellEnvironmentPolicy, LoginProfile>();

export const withoutProfile = (policy: ShellEnvironmentPolicy): LoginProfile =>
  plainProfiles.getOrInsertComputed(policy, () => ({
    env: commandEnvironment(policy),
    functions: "",
    functionNames: new Set(),
  }));

/** Null if the shell could not be started, which may be mended by the next time. */
async function read(launcher: Launcher, { shell, policy, confine }: ProfileQuery): Promise<LoginProfile | null> {
  // A profile may print anything, so the parts are fenced.
  const fence = randomUUID();
  const listFunctions = ["bash", "ksh", "zsh"].includes(basename(shell)) ? "typeset -f" : "true";
  const script = `printf ${fence}; /usr/bin/env -0; printf ${fence}; ${listFunctions}; printf ${fence}`;
  const { userHome } = hostPaths();
  const cwd = entryAt(userHome) ? userHome : "/";
  const plain: SpawnSpec = { command: shell, args: ["-lc", script], cwd, env: commandEnvironment(policy) };
  const spec = confine?.(plain, fence) ?? plain;
  const { stdout, stderr, code, timedOut } = await runToEnd((listeners) => launcher.spawn(spec, listeners), LIMITS);
  if (confine) void launcher.kill([], { owner: fence });
  if (code === 127) return null;

  const [, variables, functions = "", end] = stdout.toString().split(fence);
  if (!variables || end === undefined) {
    const cause = timedOut
      ? `it took over ${LIMITS.timeoutMs / 1000} s`
      : `exit code ${code}: ${stderr.toString().trim()}`;
    logError(`commands run without the login profile of ${shell}, which did not finish`, cause);
    return withoutProfile(policy);
  }
  const pairs = Array.from(
    variables.matchAll(/([^=\0]+)=([^\0]*)\0/g),
    ([, name = "", value = ""]) => [name, value] as const,
  );
  const env = withoutSecrets(policy, Object.fromEntries(pairs.filter(([name]) => !TRANSIENT.includes(name))));
  const functionNames = new Set(
    Array.from(functions.matchAll(/^(?:function )?(\S+) ?\(\)/gm), ([, name = ""]) => name),
  );
  return { env: { ...policy.set, ...env }, functions, functionNames };
}

const profiles = new WeakMap<Launcher, Map<string, { stamp: string; profile: Promise<LoginProfile | null> }>>();

/** The threads of a worker share a profile until one of the usual files changes. */
export async function loginProfileOf(launcher: Launcher, query: ProfileQuery): Promise<LoginProfile> {
  const { userHome, profiles: files } = hostPaths();
  const key = JSON.stringify([userHome, query.shell, query.policy, query.confine !== null]);
  const stamp = [...files, "/etc/profile", "/etc/profile.d"].map((path) => entryAt(path)?.ctimeMs).join();
  const known = profiles.getOrInsertComputed(launcher, () => new Map());
  if (known.get(key)?.stamp !== stamp) known.set(key, { stamp, profile: read(launcher, query) });
  let profile: LoginProfile | null | undefined;
  try {
    profile = await known.get(key)?.profile;
  } finally {
    if (!profile) known.delete(key);
  }
  return profile ?? withoutProfile(query.policy);
}
