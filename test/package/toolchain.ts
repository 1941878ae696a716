// Other versions of Node, and a way to compile better-sqlite3 at most once for each.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { nodeHome, TEST_CACHE } from "../../scripts/node-version.mjs";

const PREBUILDS = join(TEST_CACHE, "prebuilds");

/** What `npm run` adds would make a nested npm act on this checkout. */
const userEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_|global_)?prefix)/.test(name)),
);

export async function run(cwd: string, [program, ...args]: string[], env = {}): Promise<string> {
  const options = { cwd, env: { ...userEnv, ...env }, maxBuffer: 1 << 26 };
  const { stdout } = await promisify(execFile)(program!, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

/** The environment of a user who has this version of Node. */
export function withNode(major: number) {
  const folder = nodeHome(major);
  return {
    PATH: `${join(folder, "bin")}:${process.env.PATH!.replace(/[^:]*node_modules\/\.bin:/g, "")}`,
    npm_config_nodedir: folder,
    // better-sqlite3's install script looks here before it downloads or compiles.
    npm_config_better_sqlite3_local_prebuilds: PREBUILDS,
  };
}

/** Keeps the binary that an install in `project` ended up with, for later installs on the same Node. */
export async function keepSqliteBinary(project: string, env = {}): Promise<void> {
  const script = "JSON.stringify([require.resolve('better-sqlite3/package.json'), process.versions.modules])";
  const [manifest, abi] = JSON.parse(await run(project, ["node", "-p", script], env));
  const { version } = JSON.parse(readFileSync(manifest, "utf8"));
  const archive = join(PREBUILDS, `better-sqlite3-v${version}-node-v${abi}-${process.platform}-${process.arch}.tar.gz`);
  mkdirSync(PREBUILDS, { recursive: true });
  if (!existsSync(archive)) await run(dirname(manifest), ["tar", "czf", archive, "build/Release/better_sqlite3.node"]);
}
