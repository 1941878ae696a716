// Heddle as a user gets it: installed outside the checkout, with the commands that the README gives.
import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { say } from "../../src/testing/index.ts";
import { REVIEW_ANSWER, reviewScript } from "../library/support.ts";
import { makeSite } from "../support/site.ts";

const root = mkdtempSync(join(tmpdir(), "heddle-package-"));
const repository = join(root, "repository");
const TSC = resolve("node_modules/typescript/bin/tsc");
const README_EXAMPLE = /```ts\n(.*?)```/s.exec(readFileSync("README.md", "utf8"))![1]!;
const COMPILER_OPTIONS = { strict: true, noEmit: true, module: "nodenext", lib: ["esnext"], types: ["node"] };

/** Each line fails to compile if the type in question has decayed to `any`. */
const TYPE_CHECKS = `
import { agent, type Heddle, type ToolContext, tool } from "heddle";
import { startModel } from "heddle/testing";
import * as z from "zod";
type Is<A, B> = 0 extends 1 & A ? false : [A, B] extends [B, A] ? true : false;
export async function check(heddle: Heddle): Promise<true[]> {
  const run = heddle.start(agent({ instructions: "", output: z.object({ n: z.number() }) }), "");
  const [typed, text] = [await run.result(), await heddle.start(agent({ instructions: "" }), "").result()];
  const { thread } = await heddle.request("thread/read", { threadId: "" });
  const { url } = await startModel();
  const all: [Is<typeof typed, { n: number }>, Is<typeof text | typeof thread.id | typeof url, string>] = [true, true];
  const who = tool({ description: "", input: z.object({}), run: (_, { context }: ToolContext<{ id: number }>) => context.id });
  const personal = agent({ instructions: "", tools: { who } });
  heddle.start(personal, "", { context: { id: 1 } });
  // @ts-expect-error: its tool needs a context
  heddle.start(personal, "");
  // @ts-expect-error: of that type
  (await heddle.job("")).spawn(personal, "", { context: { id: "1" } });
  return all;
}`;

/** What `npm run` adds would make a nested npm act on this checkout. */
const userEnv = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^npm_(package|lifecycle|config_(local_|global_)?prefix)/.test(name),
    ),
  ),
  PATH: process.env.PATH!.replace(/[^:]*node_modules\/\.bin:/g, ""),
};

async function run(cwd: string, [program, ...args]: string[], env = {}): Promise<string> {
  const options = { cwd, env: { ...userEnv, ...env }, maxBuffer: 1 << 26 };
  const { stdout } = await promisify(execFile)(program!, args, options).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout;
}

let tarball: string;

beforeAll(async () => {
  // The files as they are now, committed or not.
  const files = (await run(".", ["git", "ls-files", "-co", "--exclude-standard"])).trim().split("\n");
  for (const file of files.filter(existsSync)) cpSync(file, join(repository, file));
  await run(repository, ["git", "init", "-q"]);
  await run(repository, ["git", "add", "."]);
  await run(repository, ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Test"]);
  const packed = await run(".", ["npm", "pack", "--silent", "--pack-destination", root]);
  tarball = join(root, packed.trim().split("\n").at(-1)!);
});

afterAll(() => rmSync(root, { recursive: true, force: true }));

const expectDemoToPass = async (heddle: string[], cwd: string) =>
  expect(await run(cwd, [...heddle, "demo"])).toMatch(/1,000 of 1,000.*Every check passed/s);

test.each([
  // The first brings a zod of its own, older than Heddle's.
  ["a tarball", () => [tarball, "zod@4.0"]],
  ["a git URL", () => [`git+file://${repository}`, "zod"]],
])("installed from %s, the demo runs, and the library example type-checks and runs", async (_, packages) => {
  const project = mkdtempSync(join(root, "project-"));
  const inProject = (...command: string[]) => run(project, command);
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  await inProject("npm", "install", ...packages(), "@types/node@26");
  // Nothing was compiled.
  expect(existsSync(join(project, "node_modules/better-sqlite3/build"))).toBe(false);
  await expectDemoToPass(["npx", "--no", "heddle"], project);

  writeFileSync(join(project, "job.ts"), README_EXAMPLE);
  writeFileSync(join(project, "review.ts"), readFileSync("examples/review.ts"));
  writeFileSync(join(project, "types.ts"), TYPE_CHECKS);
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions: COMPILER_OPTIONS }));
  await inProject("node", TSC);
  const { home } = await makeSite({ script: reviewScript });
  expect(await run(project, ["node", "review.ts"], { HEDDLE_HOME: home })).toBe(`${REVIEW_ANSWER}\n`);
  mkdirSync(join(project, "src"));
  writeFileSync(join(project, "src/a.ts"), "");
  const jobSite = await makeSite({ script: () => [say('{"bugs":["found"]}')] });
  expect(await run(project, ["node", "job.ts"], { HEDDLE_HOME: jobSite.home })).toContain("found");

  const licences = readFileSync(join(project, "node_modules/heddle/dist/THIRD-PARTY-LICENSES.txt"), "utf8");
  expect(licences).toMatch(/^xstate .*\(MIT\)\n\n.*MIT/m);
  expect(existsSync(join(project, "node_modules/xstate"))).toBe(false);
});

test("installed globally, the command runs the demo", async () => {
  const prefix = join(root, "global");
  mkdirSync(prefix);
  await run(root, ["npm", "install", "-g", "--prefix", prefix, tarball]);
  await expectDemoToPass([join(prefix, "bin/heddle")], root);
});
