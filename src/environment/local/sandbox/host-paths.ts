// The paths of this machine that every sandbox shows, and those that none does.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { entryAt, realPathOf } from "../files/paths.ts";
import { type Resolved, resolveWithLinks } from "./policy.ts";

const words = (list: string): string[] => list.trim().split(/\s+/);

const LINUX_SYSTEM = words(`
  /bin /etc /etc/resolv.conf /gnu/store /home/linuxbrew/.linuxbrew /lib /lib32 /lib64 /libx32 /nix /opt
  /run/current-system /sbin /snap /sys /usr /var/cache/fontconfig /var/lib/apt/lists /var/lib/ca-certificates
  /var/lib/dpkg /var/lib/pacman /var/lib/rpm /var/lib/texmf`);

const MACOS_SYSTEM = words(`
  /Applications /Library /System/Cryptexes /System/Library /System/Volumes/Preboot /bin /dev /etc /nix /opt /sbin /usr
  /var/db /var/run/resolv.conf /var/select`);

/** A server that runs as root could read these. */
const SYSTEM_SECRETS = words("/etc/gshadow /etc/gshadow- /etc/shadow /etc/shadow- /etc/ssh /etc/ssl/private");

/** Relative to the user's home folder. */
const CREDENTIALS = words(`
  .aws .azure .cargo/credentials .cargo/credentials.toml .claude .claude.json .codex .config/gcloud .config/gh
  .config/git/credentials .docker .gem/credentials .git-credentials .gnupg .gradle/gradle.properties .heddle .kube
  .local/share/keyrings .m2/settings.xml .netrc .npmrc .password-store .pgpass .pypirc .ssh
  .terraform.d/credentials.tfrc.json .vault-token Library/Keychains`);

/** What a login shell reads, relative to the user's home folder. */
export const PROFILE_FILES = words(`
  .bash_login .bash_profile .bashrc .config/fish/config.fish .kshrc .profile .zlogin .zprofile .zshenv .zshrc`);

export interface HostPaths {
  userHome: string;
  system: Resolved[];
  /** Real paths. */
  secrets: string[];
  profiles: string[];
}

const FRESH_MS = 1000;
let known: { key: string; atMs: number; paths: HostPaths } | undefined;

function findHostPaths(): HostPaths {
  const userHome = realPathOf(resolve(homedir()));
  const system = process.platform === "darwin" ? MACOS_SYSTEM : LINUX_SYSTEM;
  const secrets = [...CREDENTIALS.map((name) => join(userHome, name)), ...SYSTEM_SECRETS];
  if (process.env.CODEX_HOME) secrets.push(resolve(process.env.CODEX_HOME));
  const real = (path: string): string => (entryAt(path) ? realPathOf(path) : path);
  return {
    userHome,
    system: system.filter((path) => entryAt(path)).map(resolveWithLinks),
    secrets: secrets.map(real),
    profiles: PROFILE_FILES.map((name) => real(join(userHome, name))),
  };
}

/** Following the links takes a hundred system calls, so busy threads share the answer for a moment. */
export function hostPaths(): HostPaths {
  const key = `${homedir()}\0${process.env.CODEX_HOME}`;
  if (known?.key !== key || Date.now() - known.atMs > FRESH_MS)
    known = { key, atMs: Date.now(), paths: findHostPaths() };
  return known.paths;
}
