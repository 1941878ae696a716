// From the model's arguments to a program to start.
import { basename } from "node:path";
import { quote } from "shell-quote";
import type { SpawnSpec } from "../../environment/local/process/launcher.ts";
import { RIPGREP_FOLDER } from "../../environment/local/ripgrep.ts";
import { commandEnvironment, withoutProfileSecrets } from "../../environment/local/sandbox/environment.ts";
import { entryAt, realPathOf } from "../../environment/local/sandbox/paths.ts";
import { defaultShell } from "../../environment/shell.ts";
import { HeddleError, invalidParams } from "../../protocol/errors.ts";
import type { TurnContext } from "../types.ts";
import type { ExecArguments } from "./arguments.ts";

/** Linux takes 128 KB in one argument, and the script may gain a prefix. */
const MAX_SCRIPT_BYTES = 124 * 1024;
const PLAIN_OUTPUT = { TERM: "dumb", NO_COLOR: "1", PAGER: "cat", GIT_PAGER: "cat", GH_PAGER: "cat" };

/** `shown` is the command as the user is told of it. */
export function commandLineOf(
  args: ExecArguments,
  cwd: string,
  { config, thread }: TurnContext,
): { spec: SpawnSpec; shown: string } {
  if (Buffer.byteLength(args.cmd) > MAX_SCRIPT_BYTES) {
    throw new HeddleError(
      "limit_reached",
      `cmd is over ${MAX_SCRIPT_BYTES} bytes. Write it to a file with apply_patch.`,
    );
  }
  if (!entryAt(realPathOf(cwd))?.isDirectory()) throw invalidParams(`The folder ${cwd} does not exist.`);

  const shell = args.shell || defaultShell();
  const flag = args.login === false ? "-c" : "-lc";
  const policy = config.runtime.shellEnvironment;
  const env = commandEnvironment(policy, { ...PLAIN_OUTPUT, PWD: cwd, CODEX_THREAD_ID: thread.id });
  // zsh reads .zshenv however it is started.
  const readsProfile = flag === "-lc" || basename(shell) === "zsh" || "BASH_ENV" in env;
  // It goes last, so that the user's own rg wins, and after the profile, which may set PATH afresh.
  const findsRipgrep = RIPGREP_FOLDER && /^(ba|da|k|z)?sh$/.test(basename(shell));
  const cmd = findsRipgrep ? `export PATH="$PATH":${quote([RIPGREP_FOLDER ?? ""])}; ${args.cmd}` : args.cmd;
  const script = readsProfile ? withoutProfileSecrets(shell, cmd, policy, env) : cmd;
  return {
    spec: { command: shell, args: [flag, script], cwd, env, io: args.tty ? "pty" : "merged" },
    shown: quote([shell, flag, args.cmd]),
  };
}
