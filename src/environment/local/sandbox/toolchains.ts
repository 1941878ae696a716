// The folders that the programs on a PATH need, and no more of the user's files than that.
import { readdirSync } from "node:fs";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { entryAt, isWithin, lineageOf, presenceOf, realPathOf, symlinksOn } from "../files/paths.ts";
import { hostPaths } from "./host-paths.ts";
import { type Resolved, resolveWithLinks } from "./policy.ts";

/** Variables that name a toolchain, its libraries or its certificates. */
const PATH_VARIABLE = new RegExp(
  "^(CLASSPATH|CPATH|GEM_HOME|GEM_PATH|GOROOT|(LD_)?LIBRARY_PATH|NODE_PATH|PKG_CONFIG_PATH|PERL5LIB|VIRTUAL_ENV|" +
    "CONDA_PREFIX|ANDROID_(HOME|SDK_ROOT|NDK_HOME)|(ASDF|MISE)_DATA_DIR|DOTNET_ROOT|NVM_DIR|RUSTUP_HOME|SDKMAN_DIR|" +
    "SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|\\w+_CA_BUNDLE)$",
);
/** These count only if the folder holds programs and libraries, since many name a project. */
const PREFIX_VARIABLE = /_(HOME|ROOT|PREFIX|DIR)$/;

/** Hidden folders that many programs share. A toolchain is a folder within one. */
const SHARED_FOLDERS = /^\.(local(\/(share|state|lib))?|config|cache|var)$/;
const PROGRAM_FOLDERS = ["bin", "sbin", "shims", "condabin"];
const LIBRARY_FOLDERS = ["lib", "lib64", "libexec"];

/** By a toolchain's folder, what else it needs from the folder above. */
const COMPANIONS: Record<string, string[]> = {
  ".cargo": [".rustup"],
  ".asdf": [".tool-versions"],
  ".pyenv": [".python-version"],
  mise: ["../../.config/mise", "../../.tool-versions"],
};

const has = (folder: string, name: string): boolean => presenceOf(join(folder, name)) === "present";

const isProject = (folder: string): boolean => [".git", ".env", "package.json"].some((name) => has(folder, name));

/** The hidden folder that a tool has to itself, such as `~/.pyenv` or `~/.local/share/pnpm`, if the path is in one. */
function ownFolderOf(path: string, userHome: string): string | null {
  const base = isWithin(path, userHome) && userHome !== "/" ? userHome : "";
  const names = path.slice(base.length).split("/");
  const first = names.findIndex((name) => name.startsWith(".") || name === "node_modules");
  if (first < 0) return null;
  let end = first + 1;
  while (SHARED_FOLDERS.test(names.slice(first, end).join("/"))) if (++end > names.length) return null;
  return base + names.slice(0, end).join("/");
}

/** What the programs in a folder need. */
function installationOf(programs: string, userHome: string): string[] {
  const own = ownFolderOf(programs, userHome);
  if (own && own !== programs) {
    return [own, ...(COMPANIONS[basename(own)] ?? []).map((name) => resolve(dirname(own), name))];
  }
  const prefix = dirname(programs);
  if (!PROGRAM_FOLDERS.includes(basename(programs)) || isWithin(userHome, prefix)) return [programs];
  const isWhole = LIBRARY_FOLDERS.some((name) => has(prefix, name)) && !isProject(prefix) && !own;
  return isWhole ? [prefix] : [programs, ...LIBRARY_FOLDERS.map((name) => join(prefix, name))];
}

/** pipx, uv and `npm link` put links on PATH. */
function linkedPrograms(folder: string, userHome: string): string[] {
  try {
    const links = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink());
    return links.flatMap(({ name }) => {
      const program = realPathOf(join(folder, name));
      if (!((entryAt(program)?.mode ?? 0) & 0o111) || !entryAt(program)?.isFile()) return [];
      const isInstalled =
        ownFolderOf(dirname(program), userHome) || PROGRAM_FOLDERS.includes(basename(dirname(program)));
      return isInstalled ? installationOf(dirname(program), userHome) : [program];
    });
  } catch {
    return []; // PATH often names folders that are gone or closed.
  }
}

export interface Toolchain extends Resolved {
  /** The entry of a variable that leads to it, by each of that entry's names. Whoever can write there chooses it. */
  origins: string[];
}

/** A version manager's own checkout is in a hidden folder, and does not count. */
const isInCheckout = (path: string, userHome: string): boolean =>
  lineageOf(dirname(path)).some(
    (folder) => !isWithin(userHome, folder) && !basename(folder).startsWith(".") && has(folder, ".git"),
  );

/** What one entry of a variable leads to. */
function foldersFor(name: string, entry: string): string[] {
  const { userHome, system } = hostPaths();
  if (PATH_VARIABLE.test(name)) return [entry];
  if (name !== "PATH")
    return has(entry, "bin") && !isProject(entry) ? installationOf(join(entry, "bin"), userHome) : [];
  const isSystems = system.some(({ path }) => isWithin(realPathOf(entry), path));
  const followsLinks = isSystems ? entry === "/usr/local/bin" : !isInCheckout(entry, userHome);
  return [
    ...(isSystems ? [entry] : installationOf(entry, userHome)),
    ...(followsLinks ? linkedPrograms(entry, userHome) : []),
  ];
}

/** A link in a checkout, which a clone or a command may have brought, is never followed. */
export function findToolchains(env: Record<string, string>): Toolchain[] {
  const { userHome } = hostPaths();
  const isWanted = (name: string): boolean =>
    name === "PATH" || PATH_VARIABLE.test(name) || (PREFIX_VARIABLE.test(name) && !name.startsWith("XDG_"));
  const isPresent = (path: string): boolean => isAbsolute(path) && presenceOf(path) === "present";
  const found: Toolchain[] = [];
  for (const [name, value] of Object.entries(env).filter(([name]) => isWanted(name))) {
    for (const entry of value
      .split(":")
      .filter(isPresent)
      .map((path) => resolve(path))) {
      const origins = [entry, realPathOf(entry), ...symlinksOn(entry)];
      for (const folder of new Set(foldersFor(name, entry).filter(isPresent)))
        found.push({ ...resolveWithLinks(folder), origins });
    }
  }
  return found.filter(
    ({ path, links }) =>
      !isWithin(userHome, path) && path !== "/tmp" && !links.some(([link]) => isInCheckout(link, userHome)),
  );
}
