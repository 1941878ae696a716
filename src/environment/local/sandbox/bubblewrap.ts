// The sandbox on Linux: a policy as bubblewrap's mounts and namespaces.
import { existsSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { HeddleError, invalidRequest } from "../../../protocol/errors.ts";
import { entryAt, lineageOf, presenceOf, realPathOf } from "../files/paths.ts";
import type { SpawnSpec } from "../process/launcher.ts";
import { type Policy, type Rule, temporaryFolders } from "./policy.ts";
import { hasSeccompFilter, seccompFilter } from "./seccomp.ts";
import { findSystemProgram } from "./system-program.ts";

const FILTER = hasSeccompFilter(process.arch) ? seccompFilter(process.arch) : null;
const ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"];
/** These steer the dynamic loader, which starts bubblewrap itself outside the sandbox. */
const LOADER_VARIABLE = /^(LD_|GCONV_PATH$)/;

// A terminal has no descriptor 3, so a shell supplies the filter there. Ctrl-C goes to the whole foreground group:
// bubblewrap must ignore it, and the command inside must not.
const IN_TERMINAL = `trap '' INT QUIT TSTP; exec 4<&0; printf "$0" | "$@" 3<&0 0<&4 4<&-`;
const RESTORE_SIGNALS = `/usr/bin/env --default-signal=INT true 2>/dev/null &&
  exec /usr/bin/env --default-signal=INT,QUIT "$@"; exec "$@"`;

export const NAMESPACES_REMEDY =
  "bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04 and later, allow them for bwrap with an AppArmor " +
  "profile; in a container, run with a seccomp profile that allows them.";

function findBubblewrap(): string {
  const path = process.env.HEDDLE_BWRAP || findSystemProgram("bwrap");
  if (path && isAbsolute(path) && existsSync(path)) return realPathOf(path);
  throw new HeddleError(
    "unsupported_operation",
    "The sandbox needs bubblewrap, which was not found. Install it (`sudo apt-get install bubblewrap` or " +
      "`sudo dnf install bubblewrap`), or set HEDDLE_BWRAP to the absolute path of bwrap.",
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

function mountsOf(policy: Policy): string[] {
  const rules = policy.rules.filter(({ path }) => isMountable(policy, path));
  // A mount point cannot be renamed.
  const anchors = policy.anchorsOf(rules).map((path): Rule => ({ path, access: "write" }));
  const mounts: string[] = [];
  const seals: string[] = [];
  for (const { path, access } of [...rules, ...anchors].sort((a, b) => a.path.length - b.path.length)) {
    if (access !== "hidden") mounts.push(access === "write" ? "--bind" : "--ro-bind", path, path);
    else if (!statSync(path).isDirectory()) mounts.push("--ro-bind", "/dev/null", path);
    else {
      mounts.push("--tmpfs", path);
      seals.push("--remount-ro", path);
    }
    if (path === "/") mounts.push("--dev", "/dev", "--proc", "/proc");
  }
  // Root needs no capability to write the kernel's settings in /proc/sys.
  if (process.geteuid?.() === 0) seals.push("--remount-ro", "/proc");
  return [...mounts, ...seals];
}

export function inBubblewrap(policy: Policy, spec: SpawnSpec): SpawnSpec {
  if (!FILTER) throw new HeddleError("unsupported_operation", `The sandbox needs x64 or arm64, not ${process.arch}.`);
  const bwrap = findBubblewrap();
  policy.protect(bwrap);
  const options = [...ISOLATION, ...(policy.network ? [] : ["--unshare-net"]), ...mountsOf(policy)];
  options.push("--seccomp", "3", "--chdir", spec.cwd);

  const env: Record<string, string> = {};
  for (const [name, value] of Object.entries(spec.env)) {
    if (LOADER_VARIABLE.test(name)) options.push("--setenv", name, value);
    else env[name] = value;
  }
  // Here-documents and compilers need somewhere to write. The sandbox's /dev/shm is its own, and goes with it.
  const { slashTmp, tmpdir } = temporaryFolders();
  if (policy.accessTo(tmpdir ?? slashTmp) !== "write") env.TMPDIR = "/dev/shm";

  const argv = [spec.command, ...spec.args];
  const outer = { cwd: "/", env, io: spec.io, lossy: spec.lossy, contained: true };
  if (spec.io !== "pty") return { ...outer, command: bwrap, args: [...options, "--", ...argv], descriptor3: FILTER };
  const octal = Array.from(FILTER, (byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  const inner = ["/bin/sh", "-c", RESTORE_SIGNALS, "sh", ...argv];
  return { ...outer, command: "/bin/sh", args: ["-c", IN_TERMINAL, octal, bwrap, ...options, "--", ...inner] };
}
