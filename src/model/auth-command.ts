// A provider's key from a command, for gateways whose tokens expire. One run serves all the sessions of a worker.
import { execFile } from "node:child_process";
import type { AuthCommand } from "../protocol/runtime.ts";
import { finalFailure } from "./failures.ts";

const MAX_OUTPUT_BYTES = 64 * 1024;
const MAX_COMPLAINT_CHARS = 500;

interface Run {
  token: Promise<string>;
  /** Set once the command has given it. */
  value?: string;
  expiresAtMs: number;
}

const runs = new Map<string, Run>();

function run({ command, args, cwd, timeoutMs }: AuthCommand): Promise<string> {
  return new Promise((resolve, reject) => {
    const fail = (why: string): void => reject(finalFailure(`The provider's auth command \`${command}\` ${why}`));
    const options = { cwd, timeout: timeoutMs, killSignal: "SIGKILL", maxBuffer: MAX_OUTPUT_BYTES } as const;
    // The error's own message is not shown, since it quotes the arguments.
    execFile(command, args, options, (error, stdout, stderr) => {
      if (!error) return stdout.trim() ? resolve(stdout.trim()) : fail("printed no token.");
      if (typeof error.code === "string") return fail(`could not be run in ${cwd}: ${error.code}.`);
      if (error.killed) return fail(`took longer than its timeout_ms of ${timeoutMs}.`);
      fail(`failed with ${error.code ?? error.signal}: ${stderr.trim().slice(0, MAX_COMPLAINT_CHARS)}`);
    }).stdin?.end();
  });
}

/** Runs the command again if its token is old, or is the one that was `refused`. */
export function tokenOf(auth: AuthCommand, refused: string | null = null): Promise<string> {
  const name = JSON.stringify(auth);
  const last = runs.get(name);
  if (last && last.value !== refused && Date.now() < last.expiresAtMs) return last.token;
  const next: Run = { token: run(auth), expiresAtMs: Number.POSITIVE_INFINITY };
  runs.set(name, next);
  next.token.then(
    (value) => {
      next.value = value;
      if (auth.refreshIntervalMs > 0) next.expiresAtMs = Date.now() + auth.refreshIntervalMs;
    },
    () => runs.delete(name),
  );
  return next.token;
}
