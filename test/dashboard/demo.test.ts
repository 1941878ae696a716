import { readdirSync } from "node:fs";
import { spawn as spawnInTerminal } from "@lydell/node-pty";
import { expect, onTestFinished, test } from "vitest";
import { builtFile } from "../../src/support/built-file.ts";
import { heddle } from "../cli/support.ts";
import { makeSite } from "../support/site.ts";
import { announced, eventually, shareBrowser } from "./support.ts";

const visit = shareBrowser();

test("the demo's page outlives both kills, and then shows a tree at work until the demo is stopped", async () => {
  const site = await makeSite();
  const run = heddle(site, ["demo", "--dashboard", "--conversations", "5"], { env: { TMPDIR: site.cwd } });
  const page = await visit(await announced(run.child.stdout));
  await page.getByRole("link", { name: "agents", exact: true }).click();
  await page.agent("refunds").waitFor({ timeout: 90_000 });
  await page.agent("Review the code").getByText("AwaitingAgents").waitFor();

  run.child.kill("SIGINT");
  expect(await run).toMatchObject({ code: 0, stdout: expect.stringMatching(/Every check passed.*#\/agents\//s) });
  expect(readdirSync(site.cwd)).toEqual([]);
}, 120_000);

test("on a terminal the demo serves the dashboard unasked", async () => {
  const { cwd, env } = await makeSite();
  const args = [builtFile("heddle.cjs"), "demo", "--conversations", "100000"];
  const terminal = spawnInTerminal(process.execPath, args, { cols: 200, env: { ...env, TMPDIR: cwd } });
  const exited = new Promise((resolve) => terminal.onExit(resolve));
  onTestFinished(async () => {
    terminal.write("\x03");
    await exited;
  });
  let output = "";
  terminal.onData((text) => {
    output += text;
  });
  await eventually(() => output).toMatch(/Dashboard: \S+\r\n/);
  expect((await fetch(/http\S+/.exec(output)![0])).status).toBe(200);
});
