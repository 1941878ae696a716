// The sandbox on macOS: a policy as a Seatbelt profile. Of the rules that match, the last one holds.

import { HeddleError } from "../../../protocol/errors.ts";
import type { Access } from "../../environment.ts";
import type { SpawnSpec } from "../process/launcher.ts";
import type { SandboxTerms } from "./linux/bubblewrap.ts";
import type { Policy } from "./policy.ts";

const BASE = `(version 1)
(deny default)
(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper"))
; Java asks for the kind of processor by writing a setting.
(allow sysctl-write (sysctl-name "kern.grade_cputype"))`;

const DEVICES = `(allow file-write-data file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx") (subpath "/dev/fd"))
(allow file-write-data file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))`;

/** IP only. The one unix socket is the system's name resolver. */
const NETWORK = `(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-inbound network-bind (local ip))
(allow system-socket (socket-domain AF_SYSTEM))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.networkd"))
; TLS checks certificates through these.
(allow mach-lookup (global-name "com.apple.SecurityServer" "com.apple.ocspd" "com.apple.trustd" "com.apple.trustd.agent"))`;

const CLAUSES: Record<Access, string[]> = {
  write: ["allow file-read* file-write*"],
  read: ["allow file-read*", "deny file-write*"],
  hidden: ["deny file-read* file-write*"],
  denied: ["deny file-read* file-write*"],
};

export function inSeatbelt(policy: Policy, terms: SandboxTerms, spec: SpawnSpec): SpawnSpec {
  if (terms.proxied) {
    throw new HeddleError(
      "unsupported_operation",
      "A domain list needs Linux. On macOS, turn the network off or remove the list.",
    );
  }
  // Paths go in as parameters, so that no name can be read as part of the profile.
  const definitions: string[] = [];
  const parameter = (path: string): string => {
    const name = `P${definitions.length}`;
    definitions.push(`-D${name}=${path}`);
    return `(param "${name}")`;
  };
  const { rules } = policy;
  const profile = [BASE];
  for (const { path, access } of rules) {
    const named = parameter(path);
    profile.push(...CLAUSES[access].map((clause) => `(${clause} (subpath ${named}))`));
  }
  // A workspace within a hidden folder can only be reached if the folders above it can be looked up.
  profile.push("(allow file-read-metadata (vnode-type DIRECTORY SYMLINK))", '(allow file-read-data (literal "/"))');
  for (const path of [...rules.map((rule) => rule.path), ...policy.anchorsOf(rules)]) {
    profile.push(`(deny file-write-unlink (literal ${parameter(path)}))`);
  }
  profile.push(DEVICES, ...(terms.ownNetwork ? [] : [NETWORK]), "(allow system-socket (socket-domain AF_UNIX))");
  // Only the thread's commands can make a socket in its own folder. macOS cannot give them a loopback of their own.
  const sockets = terms.unixSockets === "all" ? "/" : terms.owner;
  if (sockets.startsWith("/")) profile.push(`(allow network-bind network-outbound (subpath ${parameter(sockets)}))`);
  const args = ["-p", profile.join("\n"), ...definitions, "--", spec.command, ...spec.args];
  return { ...spec, command: "/usr/bin/sandbox-exec", args };
}
