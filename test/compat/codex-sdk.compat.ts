import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Codex } from "@openai/codex-sdk";
import { expect, test } from "vitest";
import { textsOf } from "../../src/testing/index.ts";
import { HEDDLE } from "./support/programs.ts";
import { compatSite } from "./support/site.ts";

async function sdkSite() {
  const site = await compatSite();
  const codex = new Codex({ codexPathOverride: HEDDLE, env: site.env as any, config: { model_verbosity: "low" } });
  return { ...site, codex, options: { workingDirectory: site.cwd, skipGitRepoCheck: true } };
}

test("the Codex SDK runs commands, fills a schema, and resumes with other settings", async () => {
  const { codex, options, cwd, model } = await sdkSite();
  const thread = codex.startThread({ ...options, sandboxMode: "workspace-write", approvalPolicy: "never" });
  expect(await thread.run("run touch made && echo touched")).toMatchObject({
    finalResponse: "ran:touched",
    items: [{ type: "command_execution", aggregated_output: "touched\n", exit_code: 0 }, { type: "agent_message" }],
    usage: { input_tokens: 200, output_tokens: 40 },
  });
  expect(existsSync(join(cwd, "made"))).toBe(true);

  const outputSchema = { type: "object", properties: { title: { type: "string" } }, required: ["title"] };
  expect((await thread.run("name it", { outputSchema })).finalResponse).toBe('{"title":"Filled in"}');

  const resumed = codex.resumeThread(thread.id!, {
    ...options,
    sandboxMode: "read-only",
    modelReasoningEffort: "high",
  });
  const events = await Array.fromAsync((await resumed.runStreamed("run touch refused")).events);
  expect(events.map(({ type }) => type).join(" ")).toBe(
    "thread.started turn.started item.started item.completed item.completed turn.completed",
  );
  expect(events[0]).toMatchObject({ thread_id: thread.id });
  expect(existsSync(join(cwd, "refused"))).toBe(false);
  expect(model.requests.at(-1)!.reasoning?.effort).toBe("high");
  expect(textsOf(model.requests.at(-1)!, "assistant")).toContain("ran:touched");
});

test("the Codex SDK's own address and key are enough, with no config.toml", async () => {
  const { env, home, model, options } = await sdkSite();
  rmSync(join(home, "config.toml"));
  const codex = new Codex({ codexPathOverride: HEDDLE, env: env as any, baseUrl: model.url, apiKey: "not-a-real-key" });
  const thread = codex.startThread({ ...options, webSearchMode: "disabled", networkAccessEnabled: false });
  for (const word of ["one", "two"]) expect((await thread.run(word)).finalResponse).toBe(`re:${word}`);
  expect(model.requests.map(({ headers }) => headers.authorization)).toEqual(Array(2).fill("Bearer not-a-real-key"));
});

test("the Codex SDK reports a failed turn, and goes on after an aborted one", async () => {
  const { codex, options, model } = await sdkSite();
  await expect(codex.startThread(options).run("fail")).rejects.toThrow("told to fail");

  const [thread, abort] = [codex.startThread(options), new AbortController()];
  const held = thread.run("hold", { signal: abort.signal });
  await expect.poll(() => model.requests.length === 2 && thread.id).toBeTruthy();
  abort.abort();
  await expect(held).rejects.toThrow(/abort/i);
  expect((await thread.run("again")).finalResponse).toBe("re:again");
});
