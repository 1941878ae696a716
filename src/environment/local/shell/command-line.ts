// From a request to a program, its arguments and its variables.
import { basename } from "node:path";
import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";
import type { ProcessRequest, ShellScript } from "../../environment.ts";
import type { SpawnSpec } from "../process/messages.ts";
import type { LoginProfile } from "./login-profile.ts";
import { RIPGREP_FOLDER } from "./ripgrep.ts";
import { withoutProfileSecrets } from "./variables.ts";

type Variables = SpawnSpec["env"];

/** What a shell searches when it is given no PATH. */
const USUAL_PATH = "/usr/local/bin:/usr/bin:/bin";
/** Linux takes 128 KB in one variable. */
const FUNCTIONS_PART = /[\s\S]{1,30000}/gu;

/** Parsing the functions takes milliseconds, so only a script that names one gets them. They travel in variables. */
function withFunctions({ script, shell }: ShellScript, profile: LoginProfile, env: Variables): string {
  const { functions, functionNames } = profile;
  if (functionNames.size === 0 || !script.match(/[\w:.-]+/g)?.some((word) => functionNames.has(word))) return script;
  const names = Array.from(functions.matchAll(FUNCTIONS_PART), ([part], index) => {
    env[`HEDDLE_FUNCTIONS_${index}`] = part;
    return `HEDDLE_FUNCTIONS_${index}`;
  });
  const syntax = basename(shell) === "bash" ? "shopt -s extglob; " : "";
  return `${syntax}eval "${names.map((name) => `$${name}`).join("")}" 2>/dev/null; unset ${names.join(" ")}; ${script}`;
}

/** `additions` go above the profile's variables and below the request's. The policy's own `set` outranks both. */
export function spawnSpecOf(
  { program, cwd, io, lossy, size, env: asked }: ProcessRequest,
  policy: ShellEnvironmentPolicy,
  profile: LoginProfile,
  additions: Variables,
): SpawnSpec {
  const env = { ...profile.env };
  // It goes last, so that the user's own rg wins.
  if (RIPGREP_FOLDER) env.PATH = `${env.PATH ?? USUAL_PATH}:${RIPGREP_FOLDER}`;
  for (const [name, value] of Object.entries({ PWD: cwd, ...additions, ...asked })) {
    if (Object.hasOwn(policy.set, name)) continue;
    if (value === null) delete env[name];
    else env[name] = value;
  }
  const spec = { cwd, env, io, lossy, size };
  if ("argv" in program) return { ...spec, command: program.argv[0], args: program.argv.slice(1) };
  const script = withFunctions(program, profile, env);
  // zsh reads .zshenv however it is started.
  const readsProfile = basename(program.shell) === "zsh" || "BASH_ENV" in env;
  const args = ["-c", readsProfile ? withoutProfileSecrets(program.shell, script, policy, env) : script];
  return { ...spec, command: program.shell, args };
}
