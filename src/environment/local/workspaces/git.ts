// git as the server runs it: outside the sandbox, on files that an agent wrote, so with everything off that runs a program.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { HeddleError } from "../../../protocol/errors.ts";
import { type RunResult, runToEnd } from "../../run-to-end.ts";
import type { Launcher, SpawnSpec } from "../process/launcher.ts";
import { findSystemProgram } from "../sandbox/system-program.ts";

export const GIT_LIMITS = { timeoutMs: 10 * 60_000, maxOutputBytes: 256 * 1024 * 1024 };

export type Setting = [key: string, value: string];

const INERT: Setting[] = [
  ["core.hooksPath", "/dev/null"],
  ["core.fsmonitor", "false"],
  ["core.sparseCheckout", "false"],
  ["core.splitIndex", "false"],
  ["core.untrackedCache", "false"],
  ["core.ignoreStat", "false"],
  ["core.safecrlf", "false"],
  ["index.sparse", "false"],
  ["checkout.workers", "0"],
  ["commit.gpgSign", "false"],
  ["gc.auto", "0"],
  ["maintenance.auto", "false"],
  ["submodule.recurse", "false"],
  ["safe.bareRepository", "explicit"],
];

/** The user's settings that decide who commits, and what counts as a change. */
const PERSONAL = "^(user\\.(name|email)|core\\.(autocrlf|eol|filemode|ignorecase|precomposeunicode|symlinks))$";
const DRIVERS = "^(filter|hook|merge)\\..*\\.";

export const NO_IDENTITY: Setting[] = [
  ["user.name", "Heddle"],
  ["user.email", "heddle@localhost"],
];

const PASSED_VARIABLES = /^(HOME|XDG_CONFIG_HOME|GIT_CONFIG_GLOBAL|GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL))$/;

export function requireGit(): string {
  const command = findSystemProgram("git");
  if (!command) throw new HeddleError("unsupported_operation", "Workspaces need git 2.38 or later. Install it.");
  return command;
}

export function gitVariables(settings: Setting[] = INERT): Record<string, string> {
  const env: Record<string, string> = {
    PATH: "/usr/bin:/bin:/run/current-system/sw/bin",
    LC_ALL: "C",
    // A partial clone would otherwise fetch what it lacks, through whatever transport its config names.
    GIT_ALLOW_PROTOCOL: "",
    GIT_NO_LAZY_FETCH: "1",
    GIT_LITERAL_PATHSPECS: "1",
    GIT_CONFIG_COUNT: String(settings.length),
  };
  for (const [name, value] of Object.entries(process.env)) if (value && PASSED_VARIABLES.test(name)) env[name] = value;
  settings.forEach(([key, value], index) => {
    env[`GIT_CONFIG_KEY_${index}`] = key;
    env[`GIT_CONFIG_VALUE_${index}`] = value;
  });
  return env;
}

/** Filters, merge drivers and configured hooks have no common switch: each is turned off by its name. */
function switchOff([key]: Setting): Setting[] {
  const driver = key.slice(0, key.lastIndexOf("."));
  if (driver.startsWith("hook.")) return [[`${driver}.enabled`, "false"]];
  if (driver.startsWith("merge.")) return [[`${driver}.driver`, "git merge-file --marker-size=%L %A %O %B"]];
  const commands = ["clean", "smudge", "process"].map((step): Setting => [`${driver}.${step}`, ""]);
  return [...commands, [`${driver}.required`, "false"]];
}

/** A name from `Git.entries` as text. */
export const decodeName = (name: string): string => Buffer.from(name, "latin1").toString();

/** Names from `Git.entries` as the input of a `-z` command. */
export const nameList = (names: readonly string[]): Buffer =>
  Buffer.from(names.map((name) => `${name}\0`).join(""), "latin1");

export class Git {
  /** Where it runs: with a `gitDir`, the top of the work tree. */
  readonly cwd: string;
  /** Known once it is disarmed. */
  personal: Setting[] = [];
  readonly #launcher: Launcher;
  readonly #gitDir: string | undefined;
  #indexFile: string | undefined;
  #settings = INERT;

  /** Without `gitDir`, git finds the repository from `cwd`. */
  constructor(launcher: Launcher, cwd: string, gitDir?: string) {
    this.#launcher = launcher;
    this.cwd = cwd;
    this.#gitDir = gitDir;
  }

  /** The same repository with another index, and perhaps another work tree. The user's own index is never written. */
  withIndex(indexFile: string, workTree: string = this.cwd): Git {
    const git = new Git(this.#launcher, workTree, this.#gitDir);
    git.#indexFile = indexFile;
    git.#settings = this.#settings;
    git.personal = this.personal;
    return git;
  }

  /** Call this before any command that reads or writes the work tree, merges, commits or changes a ref. */
  async disarm(): Promise<this> {
    const query = ["config", "-z", "--get-regexp", `${DRIVERS}|${PERSONAL}`];
    const { code, error, stdout, stderr } = await this.attempt(query);
    const found = Array.from(
      stdout.toString().matchAll(/([^\n\0]+)(?:\n([^\0]*))?\0/g),
      ([, key = "", value = "true"]): Setting => [key, value],
    );
    // Exit code 1 means no match. A name that is not UTF-8 could not be spelled in the environment.
    if (code > 1 || found.some(([key]) => key.includes("\uFFFD"))) {
      const cause = error ?? (stderr.toString().trim() || "a filter's name is not UTF-8");
      throw new HeddleError("invalid_config", `Cannot read the git config of ${this.cwd}: ${cause}`);
    }
    const { drivers = [], personal = [] } = Object.groupBy(found, ([key]) =>
      new RegExp(DRIVERS).test(key) ? "drivers" : "personal",
    );
    this.personal = [...new Map([...NO_IDENTITY, ...personal.filter(([, value]) => value)])];
    this.#settings = [...INERT, ...this.personal, ...drivers.flatMap(switchOff)];
    return this;
  }

  attempt(args: string[], input?: Buffer): Promise<RunResult> {
    return runToEnd((listeners) => this.#launcher.spawn(this.#specOf(args), listeners), { ...GIT_LIMITS, input });
  }

  async run(args: string[], input?: Buffer): Promise<Buffer> {
    return outputOf(await this.attempt(args, input), `git ${args[0]} failed in ${this.cwd}`);
  }

  /** For a brief command that takes a lock of the whole repository. It ends by itself even if the server is killed. */
  async runToCompletion(...args: string[]): Promise<void> {
    const { command, args: all, cwd, env } = this.#specOf(args);
    const [code] = await once(spawn(command, all, { cwd, env, detached: true, stdio: "ignore" }), "close");
    if (code !== 0) throw new HeddleError("internal", `git ${args.join(" ")} failed in ${cwd}: exit code ${code}`);
  }

  async line(...args: string[]): Promise<string> {
    return (await this.run(args)).toString().trimEnd();
  }

  /** The entries of a `-z` listing, a character to a byte, since a file's name need not be UTF-8. */
  async entries(...args: string[]): Promise<string[]> {
    return (await this.run(args)).toString("latin1").split("\0").slice(0, -1);
  }

  /** Makes a commit, and moves no branch. */
  async commit(tree: string, parents: readonly string[], message: string): Promise<string> {
    const args = ["commit-tree", "--no-gpg-sign", ...parents.flatMap((parent) => ["-p", parent]), tree];
    return (await this.run(args, Buffer.from(`${message.replaceAll("\0", "")}\n`))).toString().trim();
  }

  treeOf(commit: string): Promise<string> {
    return this.line("rev-parse", `${commit}^{tree}`);
  }

  /** Null if the name leads to no commit. */
  async resolve(name: string): Promise<string | null> {
    const { code, stdout } = await this.attempt([
      "rev-parse",
      "-q",
      "--verify",
      "--end-of-options",
      `${name}^{commit}`,
    ]);
    return code === 0 ? stdout.toString().trim() : null;
  }

  #specOf(args: string[]): SpawnSpec {
    const location = this.#gitDir ? [`--git-dir=${this.#gitDir}`, `--work-tree=${this.cwd}`] : [];
    const env = { ...gitVariables(this.#settings), ...(this.#indexFile && { GIT_INDEX_FILE: this.#indexFile }) };
    return { command: requireGit(), args: [...location, ...args], cwd: this.cwd, env };
  }
}

/** What a program printed, if it succeeded. */
export function outputOf({ code, error, stdout, stderr, truncated }: RunResult, failure: string): Buffer {
  if (code === 0 && !truncated) return stdout;
  if (truncated) throw new HeddleError("limit_reached", `${failure}: its output is over the limit of 256 MB.`);
  throw new HeddleError("internal", `${failure}: ${error ?? (stderr.toString().trim() || `exit code ${code}`)}`);
}
