// An editor's side of the Agent Client Protocol, through the adapter.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { textsOf } from "../../src/testing/index.ts";
import { input, TestClient } from "../support/client.ts";
import { lastUserText } from "../support/site.ts";
import { ACP_ADAPTER, EVERYTHING, TAP } from "./support/programs.ts";
import { compatSite, expectConformance, refusedIn } from "./support/site.ts";

async function openEditor(site) {
  const adapter = site.start(process.execPath, [ACP_ADAPTER], { CODEX_PATH: TAP });
  const editor = new TestClient((line) => adapter.stdin.write(`{"jsonrpc":"2.0",${line.slice(1)}`));
  createInterface({ input: adapter.stdout }).on("line", (line) => editor.receive(line));
  editor.onRequest = (_, { options }: any) => ({
    outcome: { outcome: "selected", optionId: options.find(({ kind }) => kind === "allow_once").optionId },
  });
  await editor.call("initialize", { protocolVersion: 1, clientCapabilities: {} });
  const said = () =>
    editor
      .seen("session/update")
      .flatMap(({ update }) => (update.sessionUpdate === "agent_message_chunk" ? [update.content.text] : []))
      .join("");
  const quit = () => new Promise((resolve) => adapter.once("close", resolve).stdin.end());
  return Object.assign(editor, { said, quit });
}

test("the ACP adapter prompts, asks permission, cancels, and lists and loads its session after a restart", async () => {
  const site = await compatSite();
  const place = {
    cwd: site.cwd,
    mcpServers: [{ name: "all", command: process.execPath, args: [EVERYTHING, "stdio"], env: [] }],
  };
  let editor = await openEditor(site);
  const { sessionId } = await editor.call("session/new", place);
  const prompt = async (text: string) =>
    (await editor.call("session/prompt", { sessionId, prompt: input(text) })).stopReason;

  expect(await prompt("hello")).toBe("end_turn");
  expect(editor.said()).toContain("re:hello");
  await editor.call("session/set_mode", { sessionId, modeId: "read-only" });
  expect(await prompt("sudo touch approved && echo touched")).toBe("end_turn");
  expect(editor.seen("session/request_permission")).toHaveLength(1);
  expect(existsSync(join(site.cwd, "approved"))).toBe(true);

  const held = prompt("hold");
  await expect.poll(editor.said).toContain("partial");
  editor.send({ method: "session/cancel", params: { sessionId } });
  expect(await held).toBe("cancelled");
  await editor.quit();

  editor = await openEditor(site);
  const { sessions } = await editor.call("session/list", { cwd: site.cwd });
  expect(sessions).toMatchObject([{ sessionId }]);
  await editor.call("session/load", { sessionId, ...place });
  expect(editor.said()).toMatch(/re:hello.*ran:touched/s);
  expect(await prompt("again")).toBe("end_turn");
  const again = site.model.requests.find((request) => lastUserText(request) === "again")!;
  expect(textsOf(again, "assistant")).toContain("re:hello");
  expect(await prompt("call mcp__all.echo")).toBe("end_turn");
  expect(editor.said()).toContain("ran:Echo: hi");
  expect(await prompt("/compact")).toBe("end_turn");
  expect((await editor.call("session/fork", { sessionId, ...place })).sessionId).not.toBe(sessionId);

  expectConformance(site.traffic());
  expect(refusedIn(site.traffic())).toEqual(["experimentalFeature/list", "thread/goal/get"]);
});
