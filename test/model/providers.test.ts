import { LLMock } from "@copilotkit/aimock";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { anthropic } from "../../src/model/anthropic/wire.ts";
import { outputFor, textMessage } from "../../src/protocol/model-items.ts";
import { call, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { dataUrl, PIXEL } from "../support/images.ts";
import { ask, events, failureOf, modelWith, providerAt, requestOf } from "./harness.ts";

const fn = (name: string) => ({
  type: "function" as const,
  name,
  description: "",
  parameters: { type: "object" },
  strict: false,
});
const namespace = (name: string, ...tools: string[]) => ({
  type: "namespace" as const,
  name,
  description: "",
  tools: tools.map(fn),
});
const tools = [fn("add"), { type: "custom" as const, name: "apply_patch", description: "" }, namespace("crm", "find")];
const image = { type: "input_image", image_url: dataUrl(PIXEL) } as const;
const called = (call_id: string, args = "{}") => ({
  type: "function_call" as const,
  call_id,
  name: "add",
  arguments: args,
});
const answer = (text: string) => ({ type: "message", role: "assistant", content: [{ type: "output_text", text }] });
const hi = textMessage("user", "hi");

describe.each(["responses", "chat", "anthropic"] as const)("%s", (wireApi) => {
  test("a third party's mock streams reasoning, text and parallel calls", async () => {
    const mock = new LLMock({ host: "127.0.0.1", port: 0, chunkSize: 3 });
    const toolCalls = [
      { name: "add", arguments: '{"a":1}' },
      { name: "add", arguments: '{"a":2}' },
    ];
    mock
      .on({ hasToolResult: true }, { content: "It is three, née 3.", reasoning: "Adding up." })
      .onMessage("hi", { toolCalls });
    await mock.start();
    onTestFinished(() => mock.stop());
    const provider = providerAt(`${mock.url}/v1`, { wireApi });
    const { items } = await ask(provider, requestOf([hi], { tools }));
    const calls = items.filter(({ type }) => type === "function_call");
    expect(calls).toMatchObject(toolCalls);
    const reply = await ask(
      provider,
      requestOf([hi, ...items, ...calls.map((item) => outputFor(item, "1"))], { tools }),
    );
    const streamed = (isText: boolean) =>
      reply.deltas
        .filter(({ type }) => (type === "text") === isText)
        .map(({ text }) => text)
        .join("");
    expect([streamed(false), streamed(true)]).toEqual(["Adding up.", "It is three, née 3."]);
    expect(reply.items).toMatchObject([{ type: "reasoning" }, answer("It is three, née 3.")]);
    expect(reply.started.map(({ id }) => id)).toEqual(reply.items.map(({ id }) => id));
  });

  test("one script holds the same conversation", async () => {
    const model = await modelWith((request) =>
      trailingOutputs(request).length ? [say("do", "ne")] : [say("wait"), call("find", { id: 7 }, "crm")],
    );
    const provider = providerAt(model.url, { wireApi });
    const { items, usage } = await ask(provider, requestOf([hi], { tools }));
    expect(items).toMatchObject([answer("wait"), { namespace: "crm", name: "find", arguments: '{"id":7}' }]);
    expect(usage).toMatchObject({ inputTokens: 100, outputTokens: 20, totalTokens: 120 });
    expect(
      (await ask(provider, requestOf([hi, ...items, outputFor(items[1], "found")], { tools }))).items,
    ).toMatchObject([answer("done")]);
    expect(["developer", "user", "assistant"].map((role) => textsOf(model.requests[1], role))).toEqual([
      ["Be brief."],
      ["hi"],
      ["wait"],
    ]);
  });
});

describe.each(["chat", "anthropic"] as const)("%s, which has only plain functions", (wireApi) => {
  test("long and colliding names and custom tools are mapped there and back", async () => {
    const [long, longer] = ["n".repeat(100), "n".repeat(101)];
    const offer = [namespace("a", "b"), fn("a__b"), tools[1], namespace(long, "x"), namespace(longer, "x")];
    const model = await modelWith((request) =>
      request.tools.map((tool: any) => call((tool.function ?? tool).name, { input: "PATCH" })),
    );
    const { items } = await ask(providerAt(model.url, { wireApi }), requestOf([hi], { tools: offer }));
    expect(items.map((item) => [item.namespace, item.name, item.input])).toEqual([
      [undefined, "a__b", undefined],
      [undefined, "apply_patch", "PATCH"],
      ["a", "b", undefined],
      [long, "x", undefined],
      [longer, "x", undefined],
    ]);
    for (const tool of model.requests[0].tools as any[]) expect((tool.function ?? tool).name).toMatch(/^[\w-]{1,64}$/);
  });

  test("a request without tools carries past calls as text", async () => {
    const model = await modelWith();
    await ask(providerAt(model.url, { wireApi }), requestOf([hi, called("c1"), outputFor(called("c1"), "RESULT")]));
    expect(model.requests[0].input.filter(({ type }) => type !== "message")).toEqual([]);
    expect(textsOf(model.requests[0], "user").join()).toContain("RESULT");
  });
});

const untidy = [
  textMessage("developer", "Rules."),
  { ...hi, content: [...hi.content, image] },
  called("c.1", "not json"),
  textMessage("developer", "Note."),
  outputFor(called("c.1"), [image]),
];
const note = "<system_note>\nNote.\n</system_note>";
const schema = { type: "object", properties: { minimum: { type: "integer", minimum: 1 } }, required: ["minimum"] };
const settings = { tools, effort: "high", maxOutputTokens: 99, outputSchema: schema };

describe("chat", () => {
  const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
  const piece = (index: number, fields: object, id?: string) =>
    chunk({ tool_calls: [{ index, id, function: fields }] });
  const chatModel = async (script?) => {
    const model = await modelWith(script);
    return { model, provider: providerAt(model.url, { wireApi: "chat" }) };
  };

  test("a result follows its call, and its image and a note come after it", async () => {
    const { model, provider } = await chatModel();
    await ask(provider, requestOf(untidy, settings));
    const picture = { type: "image_url", image_url: { url: image.image_url } };
    expect(model.requests[0]).toMatchObject({
      max_tokens: 99,
      reasoning_effort: "high",
      response_format: { type: "json_schema", json_schema: { schema } },
      messages: [
        { role: "system", content: "Be brief.\n\nRules." },
        { role: "user", content: [{ text: "hi" }, picture] },
        { role: "assistant", tool_calls: [{ id: "c.1", function: { arguments: '{"invalid_arguments":"not json"}' } }] },
        { role: "tool", tool_call_id: "c.1" },
        { role: "user", content: [{ type: "text" }, picture, { text: note }] },
      ],
    });
  });

  test("interleaved calls are joined, and a call cut by the limit is dropped", async () => {
    const { provider } = await chatModel(
      events(
        piece(0, { name: "add", arguments: '{"a"' }, "call_0"),
        piece(1, { name: "add", arguments: "{}" }, "call_1"),
        piece(0, { arguments: ":1}" }),
        piece(1, { name: "add", arguments: '{"cu' }, "call_2"),
        chunk({}, "length"),
      ),
    );
    const { items, truncated } = await ask(provider, requestOf([hi], { tools }));
    expect(items).toMatchObject([{ call_id: "call_0", arguments: '{"a":1}' }, { call_id: "call_1" }]);
    expect(truncated).toBe(true);
  });

  test("reasoning goes back in the field that it came in, to the same model only", async () => {
    const detail = (fields: object) => ({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
    const { model, provider } = await chatModel(
      events(
        chunk({ reasoning_content: "h", ...detail({ text: "h" }) }),
        chunk({ reasoning_content: "m", ...detail({ text: "m", signature: "S" }) }),
        chunk({ content: "ok" }),
        "[DONE]",
      ),
    );
    const { items } = await ask(provider);
    for (const name of ["scripted", "other"]) await ask(provider, requestOf([hi, ...items, hi], { model: name }));
    expect(model.requests.slice(1).map(({ messages }: any) => messages[2])).toEqual([
      { role: "assistant", content: "ok", reasoning_content: "hm", ...detail({ text: "hm", signature: "S" }) },
      { role: "assistant", content: "ok" },
    ]);
  });

  test("a stream that stops short or reports an error fails", async () => {
    const { model, provider } = await chatModel(events(chunk({ content: "half" })));
    expect((await failureOf(ask(provider))).failure.retryable).toBe(true);
    model.script = events({ error: { code: 429, message: "slow" } });
    expect((await failureOf(ask(provider))).failure.info).toBe("rateLimitExceeded");
  });
});

describe("anthropic", () => {
  const block = (content_block: object, ...deltas: object[]) => [
    { type: "content_block_start", content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", delta })),
    { type: "content_block_stop" },
  ];
  const ending = (stop_reason: string) => [
    { type: "message_delta", delta: { stop_reason }, usage: { input_tokens: null, output_tokens: 7 } },
    { type: "message_stop" },
  ];
  const use = (id: string) => block({ type: "tool_use", id, name: "add" });
  const anthropicModel = async (script?) => {
    const model = await modelWith(script);
    return { model, provider: providerAt(model.url, { wireApi: "anthropic", bearerToken: "key" }) };
  };

  test("a request has its key, cache marks, images in results, and a schema that the API takes", async () => {
    const { model, provider } = await anthropicModel();
    await ask(provider, requestOf(untidy, settings));
    const [request] = model.requests as any[];
    const picture = {
      type: "image",
      source: { type: "base64", media_type: "image/png", data: PIXEL.toString("base64") },
    };
    const cache_control = { type: "ephemeral" };
    expect([request.headers["x-api-key"], request.headers.authorization]).toEqual(["key", undefined]);
    expect(request).toMatchObject({
      max_tokens: 99,
      thinking: { type: "adaptive" },
      output_config: { effort: "high" },
      system: [{ text: "Be brief.\n\nRules.", cache_control }],
      messages: [
        { role: "user", content: [{ text: "hi" }, { ...picture, cache_control }] },
        { role: "assistant", content: [{ type: "tool_use", id: "c_1" }] },
        {
          role: "user",
          content: [
            { tool_use_id: "c_1", content: [picture] },
            { text: note, cache_control },
          ],
        },
      ],
    });
    const properties = { minimum: { type: "integer", description: 'Must also satisfy: {"minimum":1}' } };
    expect(request.output_config.format.schema).toEqual({ ...schema, properties, additionalProperties: false });
  });

  test("signed and redacted thinking goes back whole, but not under other tools or to another API", async () => {
    const usage = { input_tokens: 1, cache_read_input_tokens: 20, cache_creation_input_tokens: 300 };
    const { model, provider } = await anthropicModel(
      events(
        { type: "message_start", message: { id: "m", usage } },
        ...block(
          { type: "thinking" },
          { type: "thinking_delta", thinking: "hm" },
          { type: "signature_delta", signature: "SIGNED" },
        ),
        { type: "ping" },
        ...block({ type: "redacted_thinking", data: "HIDDEN" }),
        ...use("t1"),
        ...ending("tool_use"),
      ),
    );
    const reply = await ask(provider, requestOf([hi], { tools }));
    expect(reply.usage).toMatchObject({
      inputTokens: 321,
      cachedInputTokens: 20,
      cacheWriteInputTokens: 300,
      totalTokens: 328,
    });
    model.script = () => [say("ok")];
    const history = [hi, ...reply.items, outputFor(reply.items[2], "3")];
    await ask(provider, requestOf(history, { tools }));
    expect((model.requests[1] as any).messages[1].content).toEqual([
      { type: "thinking", thinking: "hm", signature: "SIGNED" },
      { type: "redacted_thinking", data: "HIDDEN" },
      { type: "tool_use", id: "t1", name: "add", input: {} },
    ]);
    await ask(provider, requestOf(history, { tools: [fn("add")] }));
    for (const wireApi of ["chat", "responses"] as const)
      await ask({ ...provider, wireApi }, requestOf(history, { tools }));
    expect(JSON.stringify(model.requests.slice(2))).not.toMatch(/SIGNED|HIDDEN/);
  });

  test("the token limit drops the call that it cut, and an overload can be retried", async () => {
    const { model, provider } = await anthropicModel(events(...use("whole"), ...use("cut"), ...ending("max_tokens")));
    expect(await ask(provider)).toMatchObject({ truncated: true, items: [{ call_id: "whole" }] });
    model.script = events({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } });
    expect((await failureOf(ask(provider))).failure).toEqual({ info: "serverOverloaded", retryable: true });
  });

  test("any history becomes alternating, non-empty messages in which each call is answered at once", () => {
    const id = fc.constantFrom("a", "b", "c:1", "");
    const words = fc.constantFrom("", " ", "words");
    const item = fc.oneof(
      fc.tuple(fc.constantFrom("user", "developer"), words).map(([role, text]) => textMessage(role, text)),
      words.map(answer),
      id.map((callId) => called(callId)),
      fc.tuple(id, words).map(([callId, text]) => outputFor(called(callId), text)),
      fc.constantFrom({ type: "reasoning", summary: [], encrypted_content: "other" }, { type: "web_search_call" }),
    );
    const property = fc.property(fc.array(item, { maxLength: 14 }), (history) => {
      const { messages } = JSON.parse(anthropic.prepare(requestOf(history, { tools }), {} as any).body);
      const idsIn = (message, field: string) => message?.content.flatMap((part) => part[field] ?? []) ?? [];
      expect(messages.map(({ role }) => role[0]).join("")).toMatch(/^u(au)*$/);
      messages.forEach((message, index) => {
        expect(message.content.length).toBeGreaterThan(0);
        expect(message.content.filter(({ text }) => text?.trim() === "")).toEqual([]);
        expect(idsIn(message, "tool_use_id")).toEqual(idsIn(messages[index - 1], "id"));
      });
      const ids = messages.flatMap((message) => idsIn(message, "id"));
      expect(new Set(ids).size).toBe(ids.length);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
