import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { builtFile } from "../../src/support/built-file.ts";
import { makeSite } from "../support/site.ts";

async function startDemo(conversations: string, env = {}) {
  const { cwd } = await makeSite();
  const child = spawn(process.execPath, [builtFile("heddle.cjs"), "demo", "--conversations", conversations], {
    env: { PATH: process.env.PATH, TMPDIR: cwd, ...env },
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, output, left: readdirSync(cwd) }));
  return { child, ended, output: () => output };
}

test("the demo's job and conversations outlive their server, and it leaves nothing behind", async () => {
  const { code, output, left } = await (await startDemo("30")).ended;
  expect(output).toMatch(
    /scripted.* 0 of 10 packages.*10 of 10 packages.*ok: no finished agent was asked twice.*30 of 30 histories.*30 of 30 recalled.*Every check passed/s,
  );
  expect(output).not.toContain("\x1b");
  expect([code, left]).toEqual([0, []]);
});

test("without a sandbox the demo says what to install, and does not claim to have passed", async () => {
  const { output } = await (await startDemo("1", { HEDDLE_BWRAP: "/nonexistent" })).ended;
  expect(output).toMatch(/Skipped the job.*apt-get install bubblewrap/);
  expect(output).not.toContain("Every check passed");
});

test("Ctrl-C ends the demo and its server, and removes its files", async () => {
  const demo = await startDemo("100000");
  await expect.poll(demo.output, { timeout: 30_000 }).toContain("packages pass");
  demo.child.kill("SIGINT");
  expect(await demo.ended).toMatchObject({ code: 130, left: [] });
});

test("the demo refuses a count that is not one", async () => {
  expect(await (await startDemo("many")).ended).toMatchObject({
    code: 1,
    output: expect.stringMatching(/whole number/),
  });
});
