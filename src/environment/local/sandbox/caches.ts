// Points tools at caches of the thread's own. The user's are never written: what is in them later runs unconfined.
import { isAbsolute, join } from "node:path";
import { presenceOf } from "../files/paths.ts";
import { hostPaths } from "./host-paths.ts";
import { type Policy, type Resolved, resolveWithLinks } from "./policy.ts";

/** Each variable, with where its tool looks without it. */
const CACHES = {
  XDG_CACHE_HOME: ".cache",
  npm_config_cache: ".npm",
  pnpm_config_store_dir: ".local/share/pnpm/store",
  YARN_GLOBAL_FOLDER: ".yarn/berry",
  BUN_INSTALL_CACHE_DIR: ".bun/install/cache",
  PIP_CACHE_DIR: ".cache/pip",
  UV_CACHE_DIR: ".cache/uv",
  GOCACHE: ".cache/go-build",
  CCACHE_DIR: ".cache/ccache",
  GRADLE_USER_HOME: ".gradle",
};

/** Builds need what is in these. With no network to fetch it again, a command reads the user's. */
const DOWNLOADS = {
  CARGO_HOME: ".cargo",
  GOMODCACHE: "go/pkg/mod",
  COREPACK_HOME: ".cache/node/corepack",
  PLAYWRIGHT_BROWSERS_PATH: ".cache/ms-playwright",
  NUGET_PACKAGES: ".nuget/packages",
};

/** Maven has no variable for it, but an option. */
const MAVEN_REPOSITORY = ".m2/repository";

type Variables = Record<string, string>;

const usersOwn = (env: Variables, name: string, usual: string): string =>
  env[name] && isAbsolute(env[name]) ? env[name] : join(hostPaths().userHome, usual);

/** The user's downloads, which a sandbox shows. */
export function findDownloads(env: Variables): Resolved[] {
  const paths = Object.entries(DOWNLOADS).map(([name, usual]) => usersOwn(env, name, usual));
  const all = [...paths, join(hostPaths().userHome, MAVEN_REPOSITORY)];
  return all.filter((path) => presenceOf(path) === "present").map(resolveWithLinks);
}

/** A cache that the user has made writable is left where it is. */
export function cacheVariables(env: Variables, policy: Policy, scratch: string, hasNetwork: boolean): Variables {
  const choose = (users: string, name: string, isDownloads: boolean): string => {
    const access = policy.accessTo(users);
    return access === "write" || (isDownloads && !hasNetwork && access === "read")
      ? users
      : join(scratch, "cache", name);
  };
  const variables: Variables = {};
  for (const [name, usual] of Object.entries({ ...CACHES, ...DOWNLOADS })) {
    variables[name] = choose(usersOwn(env, name, usual), name.toLowerCase(), name in DOWNLOADS);
  }
  const maven = choose(join(hostPaths().userHome, MAVEN_REPOSITORY), "maven", true);
  // The option is split at spaces.
  if (!/\s/.test(maven)) variables.MAVEN_OPTS = `${env.MAVEN_OPTS ?? ""} -Dmaven.repo.local=${maven}`.trim();
  return variables;
}
