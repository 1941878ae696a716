// A generated repository in which every package has a bug, and the scripted model that mends them.
import { execFile } from "node:child_process";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { call, type ScriptRequest, type Step, say, textsOf } from "../../testing/steps.ts";

export const PACKAGES = [
  "cart",
  "coupons",
  "email",
  "invoices",
  "orders",
  "refunds",
  "search",
  "shipping",
  "stock",
  "tax",
];

const BUG = "export const total = (prices) => sum(prices.slice(1));";
const FIX = "export const total = (prices) => sum(prices);";

const TEST = `import assert from "node:assert/strict";
import { total } from "./index.js";
assert.equal(total([19, 23]), 42);
`;

const FILES: Record<string, string> = {
  "package.json": '{ "type": "module" }\n',
  ".gitignore": "node_modules\n",
  // Git ignores this, so a plain worktree would lack it.
  "node_modules/sum/index.js": "module.exports = (terms) => terms.reduce((sum, term) => sum + term, 0);\n",
  ...Object.fromEntries(
    PACKAGES.flatMap((name) => [
      [`packages/${name}/index.js`, `import sum from "sum";\n${BUG}\n`],
      [`packages/${name}/test.js`, TEST],
    ]),
  ),
};

const run = promisify(execFile);

export async function makeRepository(cwd: string): Promise<void> {
  for (const [path, text] of Object.entries(FILES)) {
    await mkdir(dirname(join(cwd, path)), { recursive: true });
    await writeFile(join(cwd, path), text);
  }
  // None of the user's git settings, such as signing, apply.
  const git = (...args: string[]) => run("git", args, { cwd, env: { PATH: process.env.PATH, HOME: cwd } });
  await git("init", "--quiet");
  await git("config", "user.name", "Heddle demo");
  await git("config", "user.email", "demo@example.invalid");
  await git("add", "--all");
  await git("commit", "--quiet", "--message", "Add the packages");
}

export async function countPassing(cwd: string): Promise<number> {
  const tests = await Promise.allSettled(
    PACKAGES.map((name) => run(process.execPath, [`packages/${name}/test.js`], { cwd })),
  );
  return tests.filter(({ status }) => status === "fulfilled").length;
}

export const packageOf = (request: ScriptRequest): string =>
  /Fix packages\/(\w+)/.exec(textsOf(request, "user").join())?.[1] ?? "";

/** Runs the test, patches, and runs it again. Like a model, it knows only what its request holds. */
export function fixerScript(request: ScriptRequest): Step[] {
  const folder = `packages/${packageOf(request)}`;
  const outputs = request.input.flatMap(({ output }) => (typeof output === "string" ? [output] : []));
  const last = outputs.at(-1) ?? "";
  const shell = (cmd: string): Step[] => [call("exec_command", { cmd, login: false, yield_time_ms: 30_000 })];
  if (last.includes("tests passed")) return [say('{"testsPass":true}')];
  if (outputs.length > 6) return [say('{"testsPass":false}')];
  if (!last.includes("AssertionError")) return shell(`node ${folder}/test.js && echo tests passed`);
  return shell(
    `apply_patch <<'END'\n*** Begin Patch\n*** Update File: ${folder}/index.js\n@@\n-${BUG}\n+${FIX}\n*** End Patch\nEND`,
  );
}
