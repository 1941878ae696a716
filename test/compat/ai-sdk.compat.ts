import { existsSync } from "node:fs";
import { join } from "node:path";
import { generateText, jsonSchema, Output, streamText } from "ai";
import { codexExec, createCodexAppServer, createSdkMcpServer, tool } from "ai-sdk-provider-codex-cli";
import { expect, onTestFinished, test } from "vitest";
import * as z from "zod";
import { textsOf } from "../../src/testing/index.ts";
import { HEDDLE, TAP } from "./support/programs.ts";
import { compatSite, expectConformance, refusedIn } from "./support/site.ts";

const titled = Output.object({
  schema: jsonSchema({ type: "object", properties: { title: { type: "string" } }, required: ["title"] }),
});

test("the AI SDK's provider streams, runs tools, asks approval, aborts and resumes through app-server", async () => {
  const site = await compatSite();
  const approved: string[] = [];
  const provider = createCodexAppServer({
    defaultSettings: {
      codexPath: TAP,
      cwd: site.cwd,
      env: site.env as any,
      approvalPolicy: "on-request",
      sandboxPolicy: "read-only",
      logger: false,
      serverRequests: {
        async onCommandExecutionApproval({ params }) {
          approved.push(params.command!);
          return { decision: "accept" };
        },
      },
    },
  });
  onTestFinished(() => provider.close());
  const model = provider("scripted");

  const streamed = streamText({ model, prompt: "hello" });
  expect(await streamed.text).toBe("re:hello");
  expect(await streamed.usage).toMatchObject({ inputTokens: 100, outputTokens: 20 });
  expect((await generateText({ model, prompt: "name it", output: titled })).output).toEqual({ title: "Filled in" });

  const ran = await generateText({ model, prompt: "sudo touch approved && echo touched" });
  expect(ran.text).toBe("ran:touched");
  expect(ran.toolResults.at(-1)!.output).toMatchObject({ aggregatedOutput: "touched\n", exitCode: 0 });
  expect(approved).toEqual([expect.stringContaining("touch approved")]);
  expect(existsSync(join(site.cwd, "approved"))).toBe(true);

  const abort = new AbortController();
  for await (const _ of streamText({ model, prompt: "hold", abortSignal: abort.signal }).textStream) abort.abort();
  await expect.poll(() => JSON.stringify(site.traffic())).toContain('"status":"interrupted"');

  await expect(generateText({ model, prompt: "fail", maxRetries: 0 })).rejects.toThrow("told to fail");

  const inThread = (prompt: string, options) =>
    generateText({ model, prompt, providerOptions: { "codex-app-server": options } });
  const { finalStep } = await inThread("first", { threadMode: "persistent" });
  await inThread("second", { threadId: finalStep.providerMetadata!["codex-app-server"]!.threadId });
  expect(textsOf(site.model.requests.at(-1)!, "assistant")).toEqual(["re:first"]);

  expect((await provider.listModels()).defaultModel?.id).toBe("scripted");
  expectConformance(site.traffic());
  expect(refusedIn(site.traffic())).toEqual([]);
});

test("the AI SDK's provider lends the model a function of its own, over MCP", async () => {
  const site = await compatSite();
  const shout = tool({
    name: "shout",
    description: "Shout.",
    parameters: z.object({ message: z.string() }),
    execute: async ({ message }) => message.toUpperCase(),
  });
  const provider = createCodexAppServer({
    defaultSettings: {
      codexPath: TAP,
      cwd: site.cwd,
      env: site.env as any,
      logger: false,
      autoApprove: true,
      mcpServers: { mine: createSdkMcpServer({ name: "mine", tools: [shout] }) },
    },
  });
  onTestFinished(() => provider.close());
  expect((await generateText({ model: provider("scripted"), prompt: "call mcp__mine.shout" })).text).toMatch(
    /^ran:.*HI/,
  );
  expectConformance(site.traffic());
});

test("the AI SDK's provider runs tools and fills a schema through exec", async () => {
  const site = await compatSite();
  const model = codexExec("scripted", { codexPath: HEDDLE, cwd: site.cwd, env: site.env as any, logger: false });
  expect((await generateText({ model, prompt: "run echo near" })).text).toBe("ran:near");
  expect((await generateText({ model, prompt: "name it", output: titled })).output).toEqual({ title: "Filled in" });
});
