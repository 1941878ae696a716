// From a request to a program, its arguments and its variables.
import { basename } from "node:path";
import { quote } from "shell-quote";
import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";
import type { ProcessRequest, ShellScript } from "../../environment.ts";
import type { SpawnSpec } from "../process/messages.ts";
import { RIPGREP_FOLDER } from "./ripgrep.ts";
import { commandEnvironment, withoutProfileSecrets } from "./variables.ts";

function argvOf(program: ShellScript, policy: ShellEnvironmentPolicy, env: SpawnSpec["env"]): [string, ...string[]] {
  const { shell, login } = program;
  let { script } = program;
  // It goes last, so that the user's own rg wins, and after the profile, which may set PATH afresh.
  if (RIPGREP_FOLDER && /^(ba|da|k|z)?sh$/.test(basename(shell))) {
    script = `export PATH="$PATH":${quote([RIPGREP_FOLDER])}; ${script}`;
  }
  // zsh reads .zshenv however it is started.
  const readsProfile = login || basename(shell) === "zsh" || "BASH_ENV" in env;
  return [shell, login ? "-lc" : "-c", readsProfile ? withoutProfileSecrets(shell, script, policy, env) : script];
}

export function spawnSpecOf(
  { program, cwd, io, lossy, ...request }: ProcessRequest,
  policy: ShellEnvironmentPolicy,
): SpawnSpec {
  const env = commandEnvironment(policy, { PWD: cwd, ...request.env });
  const [command, ...args] = "argv" in program ? program.argv : argvOf(program, policy, env);
  return { command, args, cwd, env, io, lossy };
}
