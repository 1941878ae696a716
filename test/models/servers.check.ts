// The tiny model runs `echo hello > out.txt` until it has seen a tool's response, and then says that all is done.
// Nearly every byte is one token to it, so a prompt's count says how much text reached it.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { exec, heddle } from "../cli/support.ts";
import { input } from "../support/client.ts";
import { dataUrl, PIXEL } from "../support/images.ts";
import { makeSite } from "../support/site.ts";
import { SERVERS } from "./servers.ts";

const WINDOW = 24_576;
const WIRES = ["responses", "chat", "anthropic"];

async function siteOn(url: string, wire: string, top = "") {
  const site = await makeSite();
  const provider = `[model_providers.local]\nbase_url = "${url}"\nwire_api = "${wire}"\nstream_max_retries = 0`;
  const settings = `model = "tiny"\nmodel_provider = "local"\nsandbox_mode = "workspace-write"\napproval_policy = "never"`;
  writeFileSync(join(site.home, "config.toml"), `${settings}\n${top}\n${provider}\n`);
  return site;
}

const warningsOf = (client) =>
  client
    .seen("warning")
    .map(({ message }) => message)
    .join("\n");
const countsOf = (client): number[] =>
  client.seen("thread/tokenUsage/updated").map(({ tokenUsage }) => tokenUsage.last.inputTokens);

describe.each(Object.entries(SERVERS))("%s", (name, start) => {
  let server;
  beforeAll(async () => {
    server = await start(WINDOW);
  });
  afterAll(() => server.stop());

  describe.each(WIRES)("over %s", (wire) => {
    test("heddle exec runs a command and answers", async () => {
      const site = await siteOn(server.url, wire);
      const { code, stdout, stderr } = await exec(site, ["Write the file."]);
      expect({ code, stdout }, stderr).toEqual({ code: 0, stdout: "All is done now.\n" });
      expect(readFileSync(join(site.cwd, "out.txt"), "utf8")).toBe("hello\n");
    });

    test("every kind of tool reaches the prompt, whatever its schema", async () => {
      const site = await siteOn(server.url, wire);
      const client = await site.launch();
      const promptTokens = async (params) => {
        const threadId = await client.start(params);
        expect((await client.turn(threadId)).error).toBeNull();
        return (await client.waitFor("thread/tokenUsage/updated", (usage) => usage.threadId === threadId)).tokenUsage
          .last.inputTokens;
      };
      const properties = {
        any: true,
        list: { type: "array" },
        word: { type: "string", pattern: "\\p{L}+" },
        $top: { $ref: "#/gone" },
      };
      const tool = {
        type: "function",
        name: "find",
        description: "x".repeat(1000),
        inputSchema: { type: "object", properties },
      };
      const plain = await promptTokens({});
      const dynamicTools = [tool, { type: "namespace", name: "crm", description: "", tools: [tool] }];
      expect(await promptTokens({ dynamicTools })).toBeGreaterThan(plain + 2000);
      // A role is described in the `agents` namespace, and a tool named apply_patch takes the custom tool's place.
      const config = { "heddle.agents.roles.critic.description": "x".repeat(1000) };
      expect(await promptTokens({ config })).toBeGreaterThan(plain + 1000);
      const shadow = { type: "function", name: "apply_patch", description: "", inputSchema: {} };
      expect(await promptTokens({ dynamicTools: [shadow] })).toBeLessThan(plain - 300);
    });

    test("a thread that outgrows the window is compacted, and the server drops nothing", async () => {
      const client = await (await siteOn(server.url, wire)).launch();
      const threadId = await client.start();
      for (let turn = 0; turn < 7; turn++)
        expect((await client.turn(threadId, `Part ${turn}: ${"word ".repeat(700)}`)).error).toBeNull();
      expect(client.items("contextCompaction").length).toBeGreaterThan(0);
      expect(client.seen("thread/tokenUsage/updated")[0].tokenUsage.modelContextWindow).toBe(Math.floor(WINDOW * 0.95));
      expect(Math.max(...countsOf(client))).toBeLessThan(WINDOW);
      expect(warningsOf(client)).not.toMatch(/dropped/);
    });

    test("a message that is longer than the window loses its middle, and the turn completes", async () => {
      const client = await (await siteOn(server.url, wire)).launch();
      const threadId = await client.start();
      await client.turn(threadId);
      expect((await client.turn(threadId, "word ".repeat(20_000))).error).toBeNull();
      expect(warningsOf(client)).toMatch(/the middle of a long message/);
      expect(Math.max(...countsOf(client))).toBeLessThan(WINDOW);
    });

    test("an image, an effort and a foreign history break no turn", async () => {
      const client = await (await siteOn(server.url, wire, 'model_reasoning_effort = "xhigh"')).launch();
      const threadId = await client.start();
      const items = [
        { type: "reasoning", summary: [], encrypted_content: "gAAAAAother" },
        { type: "web_search_call", status: "completed" },
        { type: "custom_tool_call", call_id: "a", name: "apply_patch", input: "half \ud83d" },
        { type: "function_call", call_id: "a", name: "no.such", arguments: "{broken" },
      ];
      await client.call("thread/inject_items", { threadId, items });
      const turn = await client.turn(threadId, "", {
        input: [...input("Look."), { type: "image", url: dataUrl(PIXEL) }],
      });
      expect(turn.error).toBeNull();
      if (name === "Ollama") expect(warningsOf(client)).toMatch(/does not take the reasoning effort/);
    });

    test("an output schema does not keep the model from its tools", async () => {
      const site = await siteOn(server.url, wire);
      const client = await site.launch();
      const outputSchema = { type: "object", properties: {}, additionalProperties: false };
      const threadId = await client.start();
      const turnId = await client.begin(threadId, "Write the file.", { outputSchema });
      // This model knows no JSON, so its answer is not waited for.
      await Promise.race([
        client.waitFor("item/completed", ({ item }) => item.type === "commandExecution"),
        client.ended(turnId),
      ]);
      expect(readFileSync(join(site.cwd, "out.txt"), "utf8")).toBe("hello\n");
    });
  });

  test("doctor --live says what works", async () => {
    const { code, stdout } = await heddle(await siteOn(server.url, "chat"), ["doctor", "--live"]);
    expect(stdout).toMatch(
      /ok +model +it answered.*\nok +tools +it called exec_command.*\nok +usage .* may fill 23347/,
    );
    expect(code).toBe(0);
  });

  test("a window that cannot hold the tools fails the turn, and says how to widen it", async () => {
    const small = await start(4096);
    const { code, stderr } = await exec(await siteOn(small.url, "chat"), ["Write the file."]).finally(small.stop);
    expect(stderr).toMatch(/window of only 4096 tokens.*(OLLAMA_CONTEXT_LENGTH|--ctx-size)/);
    expect(code).toBe(1);
  });
});
