import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { builtFile } from "../../src/support/built-file.ts";

/** Runs the built command in a site's workspace. */
export function heddle(site, args: string[], { stdin = "" as string | Buffer, env = {}, cwd = site.cwd } = {}) {
  const child = spawn(process.execPath, [builtFile("heddle.cjs"), ...args], { cwd, env: { ...site.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  child.stdin.on("error", () => {}).end(stdin);
  const ended = Promise.all([once(child, "close"), text(child.stdout), text(child.stderr)]).then(
    ([[code], stdout, stderr]) => ({
      code,
      stdout,
      stderr,
      json: (): any[] => stdout.split("\n").flatMap((line) => (line ? [JSON.parse(line)] : [])),
    }),
  );
  return Object.assign(ended, { child });
}

export const exec = (site, args: string[], options = {}) =>
  heddle(site, ["exec", "--skip-git-repo-check", ...args], options);
