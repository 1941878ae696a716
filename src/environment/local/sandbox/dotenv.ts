// The secrets that a workspace's dotenv files hold.
import { parseEnv } from "node:util";
import type { Secret } from "../../environment.ts";
import { realPathOf } from "../files/paths.ts";
import { readStart } from "../files/safe-files.ts";
import { looksSecret } from "../shell/variables.ts";

const MIN_SECRET_LENGTH = 16;
const MAX_FILE_BYTES = 256 * 1024;

/** A template holds placeholders, which the model has to be able to read and edit. */
export const isDotenvName = (name: string): boolean =>
  /^\.env(rc|\..+)?$|\.env$|^\.dev\.vars$/.test(name) && !/\b(example|sample|template|dist)\b/.test(name);

function secretsOf(name: string, value: string): string[] {
  if (value.length < MIN_SECRET_LENGTH) return [];
  const password = /:\/\/[^/:@\s]*(:[^/@\s]+@)/.exec(value)?.[1];
  if (password) return [password];
  // A file's name and a reference to another variable are no secrets.
  if (!looksSecret(name) || /_(PATH|FILE|DIR)$/i.test(name) || /^\$[{(]/.test(value)) return [];
  // A key in PEM form is printed line by line, or with its line ends escaped.
  return value.split(/\n|\\n/).filter((line) => line.length >= MIN_SECRET_LENGTH && !line.startsWith("-----"));
}

export function readSecrets(path: string): Secret[] {
  let text: string;
  try {
    text = new TextDecoder().decode(readStart(realPathOf(path), MAX_FILE_BYTES));
  } catch {
    return []; // It is no file that this user can read, so no command can either.
  }
  return Object.entries(parseEnv(text)).flatMap(([name, given = ""]) =>
    secretsOf(name, given).map((value) => ({ name, value })),
  );
}
