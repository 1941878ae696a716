// git as the server runs it: outside the sandbox, on files that an agent wrote, so with everything off that runs a program.

import { HeddleError } from "../../../protocol/errors.ts";
import { type RunResult, runToEnd } from "../../run-to-end.ts";
import type { Launcher } from "../process/launcher.ts";
import { findSystemProgram } from "../sandbox/system-program.ts";

const LIMITS = { timeoutMs: 10 * 60_000, maxOutputBytes: 256 * 1024 * 1024 };

type Setting = [key: string, value: string];

const INERT: Setting[] = [
  ["core.hooksPath", "/dev/null"],
  ["core.fsmonitor", "false"],
  ["core.sparseCheckout", "false"],
  ["core.ignoreStat", "false"],
  ["core.safecrlf", "false"],
  ["commit.gpgSign", "false"],
  ["gc.auto", "0"],
  ["maintenance.auto", "false"],
  ["submodule.recurse", "false"],
  ["safe.bareRepository", "explicit"],
];

function environmentWith(settings: Setting[]): Record<string, string> {
  const env: Record<string, string> = {
    PATH: "/usr/bin:/bin",
    LC_ALL: "C",
    // A partial clone would otherwise fetch what it lacks, through whatever transport its config names.
    GIT_ALLOW_PROTOCOL: "",
    GIT_NO_LAZY_FETCH: "1",
    GIT_AUTHOR_NAME: "Heddle",
    GIT_AUTHOR_EMAIL: "heddle@localhost",
    GIT_COMMITTER_NAME: "Heddle",
    GIT_COMMITTER_EMAIL: "heddle@localhost",
    GIT_CONFIG_COUNT: String(settings.length),
  };
  for (const name of ["HOME", "XDG_CONFIG_HOME"]) if (process.env[name]) env[name] = process.env[name];
  settings.forEach(([key, value], index) => {
    env[`GIT_CONFIG_KEY_${index}`] = key;
    env[`GIT_CONFIG_VALUE_${index}`] = value;
  });
  return env;
}

/** Filters and configured hooks have no common switch: each is turned off by its name. */
function switchOff(key: string): Setting[] {
  const driver = key.slice(0, key.lastIndexOf("."));
  if (driver.startsWith("hook.")) return [[`${driver}.enabled`, "false"]];
  const commands = ["clean", "smudge", "process"].map((step): Setting => [`${driver}.${step}`, ""]);
  return [...commands, [`${driver}.required`, "false"]];
}

export class Git {
  readonly #launcher: Launcher;
  readonly #cwd: string;
  readonly #location: string[];
  #settings = INERT;

  /** Without `gitDir`, git finds the repository from `cwd`. With it, `cwd` is the top of the work tree. */
  constructor(launcher: Launcher, cwd: string, gitDir?: string) {
    this.#launcher = launcher;
    this.#cwd = cwd;
    this.#location = gitDir ? [`--git-dir=${gitDir}`, `--work-tree=${cwd}`] : [];
  }

  /** Call this before any command that reads or writes the work tree, or changes a ref. */
  async disarm(): Promise<this> {
    const { code, error, stdout, stderr } = await this.attempt([
      "config",
      "-z",
      "--name-only",
      "--get-regexp",
      "^(filter|hook)\\..*\\.",
    ]);
    const keys = stdout.toString();
    // Exit code 1 means no match. A name that is not UTF-8 could not be spelled in the environment.
    if (code > 1 || keys.includes("\uFFFD")) {
      const cause = error ?? (stderr.toString().trim() || "a filter's name is not UTF-8");
      throw new HeddleError("invalid_config", `Cannot read the git config of ${this.#cwd}: ${cause}`);
    }
    this.#settings = [...INERT, ...keys.split("\0").filter(Boolean).flatMap(switchOff)];
    return this;
  }

  attempt(args: string[], input?: Buffer): Promise<RunResult> {
    const command = findSystemProgram("git");
    if (!command) throw new HeddleError("unsupported_operation", "Worktrees need git 2.31 or later. Install it.");
    const env = environmentWith(this.#settings);
    const spec = { command, args: [...this.#location, ...args], cwd: this.#cwd, env };
    return runToEnd((listeners) => this.#launcher.spawn(spec, listeners), { ...LIMITS, input });
  }

  async run(args: string[], input?: Buffer): Promise<Buffer> {
    const { code, error, stdout, stderr, truncated } = await this.attempt(args, input);
    if (code === 0 && !truncated) return stdout;
    const cause = error ?? (truncated ? "too much output" : stderr.toString().trim() || `exit code ${code}`);
    throw new HeddleError("internal", `git ${args[0]} failed in ${this.#cwd}: ${cause}`);
  }

  async lines(...args: string[]): Promise<string[]> {
    return (await this.run(args)).toString().split("\n").slice(0, -1);
  }

  /** The entries of a `-z` listing, a character to a byte, since a file's name need not be UTF-8. */
  async entries(...args: string[]): Promise<string[]> {
    return (await this.run(args)).toString("latin1").split("\0").slice(0, -1);
  }
}
