// The environment that commands see.
import { basename } from "node:path";
import type { ShellEnvironmentPolicy } from "../../../protocol/runtime.ts";

const SECRET_GLOBS = [
  "*KEY*",
  "*SECRET*",
  "*TOKEN*",
  "*PASSWORD*",
  "*PASSWD*",
  "*PASSPHRASE*",
  "*CREDENTIAL*",
  "*_PAT",
  "*_AUTH",
  // git fails if it has these without their GIT_CONFIG_KEY_n.
  "GIT_CONFIG_COUNT",
  "GIT_CONFIG_VALUE_*",
];
const CORE = /^(HOME|LANG|LC_ALL|LC_CTYPE|LOGNAME|PATH|SHELL|TEMP|TMP|TMPDIR|USER|USERNAME)$/;
const URL_WITH_PASSWORD = /:\/\/[^/:@\s]*:[^/@\s]+@/;
const POSIX_SHELLS = ["sh", "bash", "dash", "ksh", "zsh"];

/** A pattern that JavaScript and awk read alike, and that is safe within single quotes. */
function patternOf(globs: readonly string[]): string {
  const choices = globs.map((glob) => glob.replace(/[^\w*]/g, ".").replaceAll("*", ".*"));
  return `^(${choices.join("|") || "="})$`;
}

/** The same for JavaScript alone. Each `.*` but a glob's last stops at its first match, so that nothing backtracks. */
function regExpOf(pattern: string): RegExp {
  let groups = 0;
  const atomic = pattern.replace(
    /\.\*([\w.]*?)(?=\.\*)/g,
    (_, literal) => `(?=(?<g${++groups}>.*?${literal}))\\k<g${groups}>`,
  );
  return new RegExp(atomic, "i");
}

const excludedBy = (policy: ShellEnvironmentPolicy): string =>
  patternOf([...policy.exclude, ...(policy.ignoreDefaultExcludes ? [] : [...SECRET_GLOBS, ...policy.secretNames])]);

const SECRET_NAME = regExpOf(patternOf(SECRET_GLOBS));

export const looksSecret = (name: string): boolean => SECRET_NAME.test(name);

export function withoutSecrets(policy: ShellEnvironmentPolicy, env: Record<string, string>): Record<string, string> {
  const excluded = regExpOf(excludedBy(policy));
  const holdsPassword = (name: string, value: string): boolean =>
    !policy.ignoreDefaultExcludes && URL_WITH_PASSWORD.test(value) && !/_proxy$/i.test(name);
  return Object.fromEntries(
    Object.entries(env).filter(([name, value]) => !excluded.test(name) && !holdsPassword(name, value)),
  );
}

/** The server's environment as the policy filters it. */
export function commandEnvironment(policy: ShellEnvironmentPolicy): Record<string, string> {
  const included = regExpOf(patternOf(policy.includeOnly.length > 0 ? policy.includeOnly : ["*"]));
  const env: Record<string, string> = {};
  for (const [name, value = ""] of policy.inherit === "none" ? [] : Object.entries(process.env)) {
    if (included.test(name) && (policy.inherit !== "core" || CORE.test(name))) env[name] = value;
  }
  return { ...withoutSecrets(policy, env), ...policy.set };
}

/** Prefixes a script so that it starts by unsetting the excluded variables that a profile has exported again. */
export function withoutProfileSecrets(
  shell: string,
  script: string,
  policy: ShellEnvironmentPolicy,
  env: Record<string, string>,
): string {
  if (!POSIX_SHELLS.includes(basename(shell))) return script;
  const excluded = excludedBy(policy).toUpperCase();
  const isExcluded = regExpOf(excluded);
  const meant = patternOf(Object.keys(env).filter((name) => isExcluded.test(name)));
  const list = `BEGIN { for (n in ENVIRON) if (toupper(n) ~ /${excluded}/ && n !~ /${meant}/) print n }`;
  return `unset _none $(awk '${list}' 2>/dev/null) 2>/dev/null; ${script}`;
}
