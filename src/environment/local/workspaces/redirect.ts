// Installers write the checkout's absolute path into links, scripts and Python's path files. In a workspace these must
// lead to its own sources. One that is missed fails plainly, since the sandbox does not show the parent's checkout.
import { type Dirent, readlinkSync } from "node:fs";
import { mkdir, readdir, rm, symlink, writeFile } from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import { entryAt, isWithin, realPathOf } from "../files/paths.ts";
import { readStart } from "../files/safe-files.ts";
import type { Manifest } from "./manifest.ts";

export interface IgnoredEntry {
  /** Where it is in the workspace. */
  path: string;
  /** The folders that hold its content, nearest first. */
  views: readonly string[];
  /** Where its changed files go. */
  changes: string;
}

const MAX_SCRIPT_BYTES = 1 << 20;
/** The folders to look in, besides the first `PLAIN_DEPTH` levels. No package's own files are among them. */
const SEARCHED =
  /(^|\/)(node_modules(\/(\.bin|@[^/]+))?|bin|lib|lib\/(python|pypy)[^/]*|site-packages(\/[^/]+\.dist-info)?)$/;
const IN_PACKAGE = /(^|\/)(node_modules|site-packages)\//;
const PLAIN_DEPTH = 3;
const HOLDS_PATHS =
  /(\/\.?bin\/[^/]+|\.pth|\.egg-link|\/__editable__[^/]*\.py|\/direct_url\.json|\/pyvenv\.cfg|\/\.pnpm-workspace-state[^/]*)$/;

export async function redirect({ path: top, source, origin }: Manifest, entry: IgnoredEntry): Promise<void> {
  const checkouts = [...new Set([source, origin])];
  const named = new RegExp(`(?<![\\w.-])(${checkouts.map(RegExp.escape).join("|")})(?![\\w.-])`, "g");
  const seen = new Set<string>();

  async function replace(name: string, write: (path: string) => Promise<void>): Promise<void> {
    const path = join(entry.changes, name);
    if (realPathOf(dirname(path)) !== dirname(path)) return;
    await mkdir(dirname(path), { recursive: true });
    await rm(path, { force: true });
    await write(path);
  }

  /** A link into the checkout comes to lead into the workspace, and a relative one that leaves it keeps its target. */
  async function redirectLink(stored: string, name: string): Promise<void> {
    const text = readlinkSync(stored);
    const target = resolve(source, relative(top, dirname(join(entry.path, name))), text);
    const real = isAbsolute(text) ? [target, join(realPathOf(dirname(target)), basename(target))] : [target];
    const [inside] = real.flatMap((path) =>
      checkouts.filter((checkout) => isWithin(path, checkout)).map((checkout) => join(top, relative(checkout, path))),
    );
    const wanted = isAbsolute(text) ? inside : inside ? undefined : target;
    if (wanted) await replace(name, (path) => symlink(wanted, path));
  }

  async function redirectText(stored: string, name: string): Promise<void> {
    const { size = 0, mode = 0 } = entryAt(stored) ?? {};
    if (size > MAX_SCRIPT_BYTES || !(mode & 0o400)) return;
    const bytes = readStart(stored, size);
    const text = bytes.toString();
    const changed = text.replace(named, () => top);
    if (changed !== text && !bytes.includes(0) && !text.includes("\uFFFD"))
      await replace(name, (path) => writeFile(path, changed, { mode, flag: "wx" }));
  }

  async function visit(view: string, name: string, kind: Pick<Dirent, "isDirectory" | "isSymbolicLink" | "isFile">) {
    const [stored, shown] = [join(view, name), join(basename(entry.path), name)];
    if (kind.isDirectory()) {
      const isNear = !IN_PACKAGE.test(shown) && shown.split("/").length <= PLAIN_DEPTH;
      if (!isNear && !SEARCHED.test(shown)) return;
      const children = await readdir(stored, { withFileTypes: true }).catch((): Dirent[] => []);
      for (const child of children) await visit(view, join(name, child.name), child);
    } else if (!seen.has(name)) {
      seen.add(name);
      if (kind.isSymbolicLink()) await redirectLink(stored, name);
      else if (kind.isFile() && HOLDS_PATHS.test(`/${shown}`)) await redirectText(stored, name);
    }
  }

  for (const view of entry.views) {
    const kind = entryAt(view);
    if (kind) await visit(view, "", kind);
  }
}
