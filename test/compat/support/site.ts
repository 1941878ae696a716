import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { call, pause, say } from "../../../src/testing/index.ts";
import { outputsOf, shell } from "../../support/agents.ts";
import { forever, lastUserText, makeSite } from "../../support/site.ts";
import { HEDDLE } from "./programs.ts";
import { faultsOf, methodsById, type Traffic } from "./schema.ts";

/** Runs "run CMD" in the sandbox, "sudo CMD" outside it and "start CMD" in the background. It echoes most else. */
export function assistant(request) {
  const fields = request.text?.format?.schema.properties;
  if (fields) return [say(JSON.stringify(Object.fromEntries(Object.keys(fields).map((key) => [key, "Filled in"]))))];
  if (request.input.at(-1).type === "function_call_output")
    return [say(`ran:${outputsOf(request).at(-1)!.trim().split("\n").at(-1)}`)];
  // The AI SDK's provider puts the role before a prompt.
  const prompt = lastUserText(request).replace(/^User: /, "");
  if (prompt === "fail") throw new Error("told to fail");
  const [, namespace, name] = /^call (\w+)\.(\w+)/.exec(prompt) ?? [];
  if (name) return [call(name, { message: "hi" }, namespace)];
  const [, verb, command] = /^(run|sudo|start) (.+)/.exec(prompt) ?? [];
  if (!command) return prompt === "hold" ? [say("partial\n\n"), pause(forever)] : [say(`re:${prompt}`)];
  return [shell(command, { sudo: { sandbox_permissions: "require_escalated" }, start: { yield_time_ms: 250 } }[verb!])];
}

const linesOf = (file: string) =>
  readFileSync(file, "utf8")
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

export async function compatSite(options = {}) {
  const site = await makeSite({ script: assistant, ...options });
  const tapped = join(site.root, "tapped");
  mkdirSync(tapped);
  const PATH = `${dirname(process.execPath)}:${process.env.PATH}`;
  const env = { ...site.env, PATH, HEDDLE_BIN: HEDDLE, TAP_FOLDER: tapped };

  /** Starts a program that is ended with the test. */
  const start = (program: string, args: string[], more = {}) => {
    const child = spawn(program, args, { cwd: site.cwd, env: { ...env, ...more } });
    const closed = once(child, "close");
    onTestFinished(async () => {
      child.stdin.end();
      child.kill();
      await closed;
    });
    return child;
  };
  const listen = async (url: string): Promise<string> => {
    const server = start(HEDDLE, ["app-server", "--listen", url]);
    const [line] = await once(createInterface({ input: server.stderr }), "line");
    expect(line).toMatch(/^Listening on /);
    return line.slice("Listening on ".length);
  };
  /** What has passed through the tap, for each process. */
  const traffic = (): Traffic[] =>
    readdirSync(tapped)
      .filter((name) => name.endsWith(".heard"))
      .map((name) => ({
        sent: linesOf(join(tapped, name.replace("heard", "sent"))),
        heard: linesOf(join(tapped, name)),
      }));
  return { ...site, env, start, listen, traffic };
}

/** The methods that were answered with an error, sorted. */
export const refusedIn = (all: Traffic[]): string[] =>
  [
    ...new Set(
      all.flatMap((traffic) =>
        traffic.heard.flatMap(({ id, error }) => (error ? [methodsById(traffic).get(id)!] : [])),
      ),
    ),
  ].sort();

export function expectConformance(all: Traffic[]) {
  expect(all.flatMap(({ heard }) => heard.map(({ method }) => method))).toContain("turn/completed");
  expect(all.flatMap(faultsOf)).toEqual([]);
}
