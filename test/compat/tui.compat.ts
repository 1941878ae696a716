// Codex's own program, as a client of a listening Heddle.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { textsOf } from "../../src/testing/index.ts";
import { lastUserText } from "../support/site.ts";
import { compatSite, expectConformance, refusedIn } from "./support/site.ts";
import { openTui, runCodex, tapSocket } from "./support/tui.ts";

async function tappedSite() {
  const site = await compatSite();
  const { url, traffic } = await tapSocket(await site.listen("ws://127.0.0.1:0"));
  const env = { HEDDLE_TOKEN: readFileSync(join(site.home, "ws-token"), "utf8").trim() };
  return { site, traffic, env, remote: ["--remote", url, "--remote-auth-token-env", "HEDDLE_TOKEN"] };
}

test("the TUI talks, approves, interrupts, compacts, resumes and forks over WebSocket", async () => {
  const { site, traffic, env, remote } = await tappedSite();
  const tui = await openTui(site, remote, env);
  const ask = async (text: string, answer: string) => {
    await tui.enter(text);
    await tui.shows(answer);
    await tui.hides("esc to interrupt");
  };
  await ask("hello", "• re:hello");
  // The title comes from a second, ephemeral thread.
  await tui.shows("· Filled in");

  await tui.enter("sudo touch approved && echo touched");
  await tui.shows("Would you like to run the following command?");
  expect(existsSync(join(site.cwd, "approved"))).toBe(false);
  tui.press("y");
  await tui.shows("• ran:touched");
  expect(existsSync(join(site.cwd, "approved"))).toBe(true);

  await tui.enter("hold");
  await tui.shows("partial");
  tui.press("Escape");
  await tui.shows(/interrupted/i);

  await ask("start sleep 1000", "1 background terminal running");
  await tui.enter("/stop");
  await tui.hides("1 background terminal running");

  await tui.enter("/model");
  await tui.shows("scripted (current)");
  tui.press("Enter");
  await tui.shows("Select Reasoning Level");
  tui.press("Down", "Enter");
  await tui.shows("scripted high ·");
  await ask("think", "• re:think");
  expect(site.model.requests.find((request) => lastUserText(request) === "think")?.reasoning?.effort).toBe("high");

  await ask("/rename The first", "· The first");
  await tui.enter("/new");
  await tui.hides("re:hello");
  await tui.enter("/resume");
  await tui.shows(/Resume a previous session.*The first/s);
  tui.press("Enter");
  await tui.shows(/re:hello.*ran:touched.*re:think.*scripted high ·/s);
  await ask("/fork", "Fork created");
  await ask("in the fork", "• re:in the fork");
  const forked = site.model.requests.find((request) => lastUserText(request) === "in the fork")!;
  expect(textsOf(forked, "assistant")).toContain("re:think");
  await ask("/compact", "Context compacted");

  expectConformance(traffic);
  expect(refusedIn(traffic)).toEqual([
    "account/bedrock/checkGovCloudRequirements",
    "collaborationMode/list",
    "modelProvider/list",
    "plugin/installed",
    "thread/goal/get",
  ]);
});

test("the TUI talks over a unix socket", async () => {
  const site = await compatSite();
  const tui = await openTui(site, ["--remote", await site.listen(`unix://${join(site.root, "heddle.sock")}`)]);
  await tui.enter("hello");
  await tui.shows("• re:hello");
});

test("codex exec --remote runs a turn with a command", async () => {
  const { site, traffic, env, remote } = await tappedSite();
  const stdout = await runCodex(site, ["exec", ...remote, "--skip-git-repo-check", "run echo far"], env);
  expect(stdout.trim()).toBe("ran:far");
  expectConformance(traffic);
  expect(refusedIn(traffic)).toEqual([]);
});
