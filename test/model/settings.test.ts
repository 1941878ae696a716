// What each model is sent of a thread's settings, and how a provider is reached.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { profileOf } from "../../src/model/catalogue/catalogue.ts";
import { LISTED_MODELS } from "../../src/model/catalogue/listed-models.ts";
import { probe } from "../../src/model/servers/probe.ts";
import { call, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { heddle } from "../cli/support.ts";
import { makeSite } from "../support/site.ts";
import { httpError, inTurn } from "./harness.ts";

async function sentFor(wire: string, config: object, ...turns: object[]) {
  const site = await makeSite({ provider: `wire_api = "${wire}"`, script: () => [say("{}")] });
  const client = await site.launch();
  const threadId = await client.start({ config });
  for (const params of turns.length ? turns : [{}])
    expect((await client.turn(threadId, "go", params)).error).toBeNull();
  const warnings = client.seen("warning").map(({ message }) => message);
  return { requests: site.model.requests as any[], warnings, client };
}

describe("the catalogue", () => {
  test("knows every listed hosted model, and its default effort is one that it takes", () => {
    for (const { id, provider, defaultEffort } of LISTED_MODELS.filter(({ provider }) =>
      /openai|anthropic/.test(provider),
    ))
      expect(profileOf(id)).toMatchObject({
        vendor: provider,
        maxOutputTokens: 128_000,
        efforts: expect.arrayContaining([defaultEffort]),
      });
  });

  test.each([
    "anthropic/claude-sonnet-5.6",
    "us.anthropic.claude-sonnet-5-6-20261101-v1:0",
    "claude-sonnet-5-6@20261101",
  ])("knows %s", (name) => {
    expect(profileOf(name)).toEqual(profileOf("claude-sonnet-5-6"));
  });

  test.each([
    [
      "vLLM",
      { models: { data: [{ id: "m", max_model_len: 8192 }] } },
      { localServer: "vLLM", contextWindow: 8192, toolStyle: "functions" },
    ],
    [
      "LM Studio",
      {
        models: { data: [{ id: "m" }] },
        "../api/v0/models": { data: [{ id: "m", type: "llm", loaded_context_length: 4096 }] },
      },
      { contextWindow: 4096, images: false },
    ],
    [
      "a router",
      { models: { data: [{ id: "m", context_length: 1e6 }, { id: "n" }] } },
      { localServer: null, contextWindow: 1e6, toolStyle: "functions" },
    ],
    ["a server that answers nonsense", { models: [1], "../api/ps": "<html>" }, profileOf("m")],
  ])("gives way to what %s says", async (_, answers, profile) => {
    expect(await probe(async (path) => answers[path], "m")).toMatchObject(profile);
  });
});

describe("OpenAI's default model", () => {
  const model = "gpt-6.3-astra";

  test("gets its default effort and verbosity, and a grammar for patches", async () => {
    const {
      requests: [request],
      client,
    } = await sentFor("responses", { model });
    expect(request).toMatchObject({ reasoning: { effort: "low" }, text: { verbosity: "low" } });
    expect(request.tools.find(({ name }) => name === "apply_patch").format.syntax).toBe("lark");
    expect(client.seen("thread/tokenUsage/updated")[0].tokenUsage.modelContextWindow).toBe(258_400);
  });

  test("gets model_verbosity, `ultra` as `max`, and a change of effort as an item before the user's message", async () => {
    const { requests, warnings } = await sentFor(
      "responses",
      { model, model_verbosity: "high" },
      { effort: "ultra" },
      { effort: "medium" },
    );
    expect(requests.map(({ reasoning, text }) => [reasoning.effort, text.verbosity])).toEqual([
      ["max", "high"],
      ["max", "high"],
    ]);
    expect(requests[1].input.slice(-2)).toMatchObject([
      { type: "configuration_update", reasoning: { effort: "medium" } },
      { role: "user" },
    ]);
    expect(warnings).toEqual([]);
  });

  test("leaves no update of the effort for a model that takes none", async () => {
    const { requests } = await sentFor(
      "responses",
      { model },
      {},
      { effort: "high" },
      { model: "gpt-5.5", effort: "xhigh" },
    );
    expect(requests[2].reasoning.effort).toBe("xhigh");
    expect(JSON.stringify(requests[2])).not.toMatch(/configuration_update|prompt_cache_breakpoint/);
  });
});

describe("Claude", () => {
  test("has its own limits, drops thinking that no longer fits, and changes its effort in a message", async () => {
    const { requests, client } = await sentFor("anthropic", { model: "claude-sonnet-5-6" }, {}, { effort: "max" });
    expect(requests[1]).toMatchObject({
      max_tokens: 128_000,
      thinking: { block_binding: { prefix_mismatch_behavior: "drop_block" } },
      output_config: { effort: "medium" },
    });
    expect(requests[1].messages.at(-1)).toEqual({ role: "system", content: [], output_config: { effort: "max" } });
    expect(client.seen("thread/tokenUsage/updated")[0].tokenUsage.modelContextWindow).toBe(950_000);
  });

  test("is not sent settings that it refuses, and the user is told once", async () => {
    const config = { model: "claude-sonnet-5-6", model_reasoning_effort: "none", model_verbosity: "low" };
    const { requests, warnings } = await sentFor("anthropic", config, {}, {});
    expect(requests[0].output_config.effort).toBe("low");
    expect(warnings).toEqual([expect.stringContaining("effort `none`"), expect.stringContaining("model_verbosity")]);
  });

  test("of an older kind thinks on a budget", async () => {
    const { requests } = await sentFor("anthropic", { model: "claude-haiku-4-5", model_reasoning_effort: "high" });
    expect(requests[0]).toMatchObject({ max_tokens: 64_000, thinking: { type: "enabled", budget_tokens: 24_000 } });
  });

  test("is asked to cache through a router", async () => {
    const { requests } = await sentFor("chat", { model: "anthropic/claude-sonnet-5.6" }, {}, {});
    expect(requests[1].messages.map(({ content }) => Boolean(content.at(-1).cache_control))).toEqual([
      true,
      true,
      false,
      true,
    ]);
  });
});

describe("schemas", () => {
  test.each(["responses", "chat", "anthropic"])(
    "an odd tool's is adapted for %s, and its arguments come back under their own names",
    async (wire) => {
      const inputSchema = {
        anyOf: [{ required: ["ids[]"] }],
        properties: { "ids[]": { type: "array" }, any: true, pair: { type: "array", items: [{}, {}] } },
      };
      const site = await makeSite({ provider: `wire_api = "${wire}"` });
      site.model.script = (request) => [
        trailingOutputs(request).length ? say("ok") : call("odd", { [wire === "responses" ? "ids[]" : "ids__"]: [1] }),
      ];
      const client = await site.launch();
      client.onRequest = () => ({ success: true, contentItems: [] });
      await client.turn(
        await client.start({ dynamicTools: [{ type: "function", name: "odd", description: "", inputSchema }] }),
      );
      expect(client.seen("item/tool/call")).toMatchObject([{ arguments: { "ids[]": [1] } }]);
      expect(JSON.stringify(site.model.requests[0]!.tools)).toContain("Must also satisfy");
    },
  );

  test("an output schema is sent as strict only if it is", async () => {
    const strict = { type: "object", properties: {}, additionalProperties: false };
    const { requests } = await sentFor(
      "responses",
      {},
      { outputSchema: strict },
      { outputSchema: { ...strict, properties: { a: { type: "string" } } } },
    );
    expect(requests.map(({ text }) => text.format.strict)).toEqual([true, false]);
  });

  test("where a format would stop tool calls, the schema is told in words, and enforced only for a repair", async () => {
    const site = await makeSite({
      provider: 'wire_api = "chat"',
      script: inTurn(
        () => [say("Sure!")],
        () => [say("{}")],
      ),
    });
    const client = await site.launch();
    expect(
      (await client.turn(await client.start(), "go", { outputSchema: { type: "object", title: "THE_SCHEMA" } })).error,
    ).toBeNull();
    expect(site.model.requests.map((request) => "response_format" in request)).toEqual([false, true]);
    expect(textsOf(site.model.requests[0]!, "user").join()).toContain("THE_SCHEMA");
  });
});

describe("an auth command", () => {
  const auth = (script: string) => `stream_max_retries = 0\nauth = { command = "sh", args = ["-c", '${script}'] }`;

  test("is run once for many threads, again after a 401, and its token is never shown", async () => {
    const site = await makeSite({ provider: auth("echo run >> runs; cat token") });
    let valid = "first-token";
    site.model.script = (request, res) =>
      request.headers.authorization === `Bearer ${valid}`
        ? [say("ok")]
        : httpError(401, { message: `${request.headers.authorization}?` })(request, res);
    const client = await site.launch();
    const turns = () =>
      Promise.all([1, 2, 3].map(async () => (await client.turn(await client.start())).error?.message));
    for (const token of ["first-token", "second-token"]) {
      writeFileSync(join(site.home, "token"), `${token}\r\n`);
      valid = token;
      expect(await turns()).toEqual([undefined, undefined, undefined]);
    }
    expect(readFileSync(join(site.home, "runs"), "utf8")).toBe("run\nrun\n");
    valid = "none";
    expect((await turns())[0]).toMatch(/401: Bearer \[redacted\]/);
  });

  test.each([
    ["echo Please log in >&2; exit 3", /failed with 3: Please log in/],
    ["true", /printed no token/],
  ])("that fails as `%s` fails the turn with the cause", async (script, cause) => {
    const client = await (await makeSite({ provider: auth(script) })).launch();
    expect((await client.turn(await client.start())).error.message).toMatch(cause);
  });

  test("cannot stand beside another key", async () => {
    const client = await (await makeSite({ provider: `env_key = "KEY"\n${auth("true")}` })).launch();
    await expect(client.start()).rejects.toThrow(/cannot be combined with env_key/);
  });
});

test.each([
  [
    (request) => [trailingOutputs(request).length ? say("ready") : call("exec_command", { cmd: "echo ready" })],
    0,
    /ok +model.*\nok +tools.*\nok +usage +200 tokens in/,
  ],
  [() => [say("ready")], 1, /ok +model.*\nFAIL +tools +It answered without calling a tool/],
  [httpError(401, { message: "Bad key." }), 1, /FAIL +model .*401: Bad key/],
  [() => [call("update_plan", { plan: [] })], 1, /FAIL +model .*more than 5 calls/],
])("doctor --live says what works, and starts no MCP server (%#)", async (script, code, report) => {
  const site = await makeSite({ script, tables: '[mcp_servers.broken]\ncommand = "false"\nrequired = true' });
  expect(await heddle(site, ["doctor", "--live"])).toMatchObject({ code, stdout: expect.stringMatching(report) });
});
