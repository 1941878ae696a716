// The sandbox on Linux: a policy as bubblewrap's mounts and namespaces.

import { hash } from "node:crypto";
import { existsSync, lstatSync, unlinkSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import { HeddleError, invalidRequest } from "../../../../protocol/errors.ts";
import { entryAt, lineageOf, presenceOf, realPathOf } from "../../files/paths.ts";
import { inPinnedFolder } from "../../files/safe-files.ts";
import type { SandboxSpec } from "../../process/messages.ts";
import { isVisible, type Policy, type Rule } from "../policy.ts";
import { findSystemProgram } from "../system-program.ts";
import { mountingLayers } from "./layers.ts";
import { hasSyscalls } from "./syscalls.ts";

export type SandboxTerms = Pick<SandboxSpec, "owner" | "ownNetwork" | "proxied" | "unixSockets" | "limits">;

const ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"];

function requireProgram(path: string | undefined, name: string, more = ""): string {
  if (path && isAbsolute(path) && existsSync(path)) return realPathOf(path);
  throw new HeddleError(
    "unsupported_operation",
    `The sandbox needs ${name}, which was not found. Install it (\`sudo apt-get install ${name}\` or ` +
      `\`sudo dnf install ${name}\`)${more}.`,
  );
}

/** Mounting on a path that is not there would leave a placeholder. */
function isMountable(policy: Policy, path: string): boolean {
  const presence = presenceOf(path);
  if (presence !== "blocked") return presence === "present";
  // One command could lock a folder, so that what it holds gets no mount, and the next unlock it.
  const locked = lineageOf(path).find((folder) => folder !== path && entryAt(folder)) ?? "/";
  if (policy.accessTo(locked) !== "write" || entryAt(locked)?.uid !== process.geteuid?.()) return false;
  throw invalidRequest(`The sandbox cannot protect ${path} while ${locked} is locked. Give that folder mode u+x.`);
}

function mountsOf(policy: Policy): Pick<SandboxSpec, "options" | "mounts"> {
  // What lies in a hidden folder is not there to be covered.
  const needsMount = ({ path, access }: Rule): boolean =>
    isVisible(access) || isVisible(policy.accessTo(dirname(path)));
  const rules = policy.rules.filter((rule) => needsMount(rule) && isMountable(policy, rule.path));
  // A mount point cannot be renamed.
  const anchors = policy.anchorsOf(rules).map((path): Rule => ({ path, access: "write" }));
  const options: string[] = [];
  const seals = isVisible(policy.accessTo("/")) ? [] : ["--remount-ro", "/"];
  const mounts: SandboxSpec["mounts"] = [];
  for (const { path, access } of [...rules, ...anchors].sort((a, b) => a.path.length - b.path.length)) {
    const source = policy.hostPath(path);
    const mountPoint = policy.isInOwnTmp(dirname(path)) ? `${policy.ownTmp}${path.slice("/tmp".length)}` : null;
    if (mountPoint && entryAt(mountPoint)?.isSymbolicLink()) unlinkSync(mountPoint);
    // A command can swap a folder on the way for a symlink, if one of them is writable.
    const isExposed = lineageOf(dirname(source)).some((folder) => policy.accessTo(folder) === "write");
    const entry = isExposed ? inPinnedFolder(source, (name) => lstatSync(name)) : lstatSync(source);
    mounts.push({ path, shows: isVisible(access), inode: `${entry.dev} ${entry.ino}`, bornAtMs: entry.birthtimeMs });
    if (source === policy.ownTmp && path === "/tmp" && access === "read") {
      // It is sealed last, since the mount points for what shows through from the host's /tmp are made in it.
      options.push("--bind", source, path);
      seals.push("--remount-ro", path);
    } else if (isVisible(access)) options.push(access === "write" ? "--bind" : "--ro-bind", source, path);
    else if (!entry.isDirectory()) options.push("--ro-bind", "/dev/null", path);
    else {
      options.push("--tmpfs", path);
      seals.push("--remount-ro", path);
    }
  }
  for (const [link, target] of policy.links) {
    if (!isVisible(policy.accessTo(link))) options.push("--symlink", target, link);
  }
  // Root needs no capability to write the kernel's settings in /proc/sys.
  if (process.geteuid?.() === 0) seals.push("--remount-ro", "/proc");
  return { options: [...options, "--dev", "/dev", "--proc", "/proc", ...seals], mounts };
}

export function bubblewrapFor(policy: Policy, terms: SandboxTerms): SandboxSpec {
  if (!hasSyscalls())
    throw new HeddleError("unsupported_operation", `The sandbox needs x64 or arm64, not ${process.arch}.`);
  const named = process.env.HEDDLE_BWRAP || findSystemProgram("bwrap");
  const bwrap = requireProgram(named, "bubblewrap", ", or set HEDDLE_BWRAP to the absolute path of bwrap");
  const perl = requireProgram(findSystemProgram("perl"), "perl");
  // Both also run outside the sandbox.
  for (const program of [bwrap, perl]) policy.protect(program);
  const { options, mounts } = mountsOf(policy);
  const identity = ["--uid", String(process.getuid?.()), "--gid", String(process.getgid?.()), "--cap-drop", "ALL"];
  const spec = {
    ...terms,
    wrapper: mountingLayers(policy.layers),
    bwrap,
    perl,
    options: [...ISOLATION, ...identity, "--chdir", "/", ...options],
    mounts,
  };
  return { ...spec, fingerprint: hash("sha1", JSON.stringify(spec)) };
}
