// What real model APIs demand. The scripted model refuses a request that breaks one of their rules, which fails the test.
import { expect, test } from "vitest";
import { call, say } from "../../src/testing/index.ts";
import { signatureFor } from "../../src/testing/rules/anthropic.ts";
import { endOf, shell, spawn } from "../support/agents.ts";
import { holds } from "../support/site.ts";
import { openScenario, until } from "./scenario.ts";
import { direct, httpError, mcpTable, perform, replies, sse } from "./scripts.ts";

const PIXEL =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const COMPLETED = { status: "completed", error: null };

test("a schema that a model wrote for its subagent is sent as strict only once it has been made so", async () => {
  const { client, model, site } = await openScenario({ script: () => [say('{"a":"x"}')] });
  const output_schema = { type: "object", properties: { a: { type: "string" } } };
  await perform(client, model, await client.start(), spawn("a", { output_schema }));
  const { agentThreadId } = (await client.waitFor("item/completed", ({ item }) => item.kind === "started")).item;
  expect(await endOf(client, agentThreadId)).toMatchObject(COMPLETED);
  const { strict, schema } = site.requestsOf(agentThreadId)[0].text.format;
  expect(schema).toMatchObject(strict ? { required: ["a"], additionalProperties: false } : output_schema);
});

test("an MCP array parameter with no items is given some, as OpenAI demands", async () => {
  const { client, model } = await openScenario({ tables: mcpTable("box", "required = true") });
  expect(await client.turn(await client.start())).toMatchObject(COMPLETED);
  const { tools } = model.requests[0].tools.find(({ name }) => name === "mcp__box");
  expect(tools[0].parameters.properties.tags).toMatchObject({ type: "array", items: expect.anything() });
});

test("a compaction request keeps the cached prefix: the same tools and the same first items", async () => {
  const { client, model } = await openScenario();
  const threadId = await client.start();
  await client.turn(threadId, "one");
  await client.call("thread/compact/start", { threadId });
  await until(() => model.requests.length > 1);
  const [turn, compaction] = model.requests;
  expect(compaction.tools).toEqual(turn.tools);
  expect(compaction.input.slice(0, turn.input.length)).toEqual(turn.input);
});

test("a context overflow compacts, and the same turn completes", async () => {
  const overflow = httpError(400, { code: "context_length_exceeded", message: "Too long." });
  const { client, model } = await openScenario({ script: replies([say("LONG_ANSWER")], overflow, [say("a summary")]) });
  const threadId = await client.start();
  await client.turn(threadId, "one");
  expect(await client.turn(threadId, "SECOND_PROMPT")).toMatchObject(COMPLETED);
  expect(["SECOND_PROMPT", "LONG_ANSWER"].map((text) => holds(model.requests.at(-1), text))).toEqual([true, false]);
});

test("a root turn outlasts a 429 that has no Retry-After", async () => {
  const { client } = await openScenario({
    script: replies(httpError(429, { code: "rate_limit_exceeded", message: "Slow down." })),
  });
  expect(await client.turn(await client.start())).toMatchObject(COMPLETED);
});

test("two calls with one id in one reply are both answered", async () => {
  const { client, model } = await openScenario();
  const twins = ["a", "b"].map((word) => ({ item: { ...shell(`echo ${word}-$((1+2))`).item, call_id: "call_0" } }));
  const threadId = await client.start();
  direct(model, threadId, twins);
  expect(await client.turn(threadId)).toMatchObject(COMPLETED);
  const outputs = model.requests.at(-1).input.filter(({ type }) => type === "function_call_output");
  expect(outputs.map(({ output }) => /[ab]-3/.exec(output)?.[0])).toEqual(["a-3", "b-3"]);
});

test("an image that the model refuses does not break the turns after it", async () => {
  const refusal = httpError(500, { message: "image input is not supported" });
  const { client } = await openScenario({
    provider: 'wire_api = "chat"',
    script: (request, res) => (JSON.stringify(request).includes("image_url") ? refusal(request, res) : [say("ok")]),
  });
  const threadId = await client.start();
  await client.turn(threadId, "", { input: [{ type: "image", url: PIXEL }] });
  expect(await client.turn(threadId, "Never mind.")).toMatchObject(COMPLETED);
});

test("a Claude stream that is cut after thinking and text leaves a history that Claude accepts", async () => {
  const block = (index: number, content_block: object, delta: object) => [
    { type: "content_block_start", index, content_block },
    { type: "content_block_delta", index, delta },
    { type: "content_block_stop", index },
  ];
  const thinks = (request) => [
    { type: "message_start", message: { id: "m", usage: { input_tokens: 10, output_tokens: 0 } } },
    ...block(
      0,
      { type: "thinking", thinking: "", signature: "" },
      { type: "signature_delta", signature: signatureFor(request, request.messages) },
    ),
  ];
  const cut = (request, res) =>
    sse(res, [
      ...thinks(request),
      ...block(1, { type: "text", text: "" }, { type: "text_delta", text: "Let me look." }),
      { type: "error", error: { type: "overloaded_error", message: "Overloaded" } },
    ]);
  const calls = (request, res) =>
    sse(res, [
      ...thinks(request),
      ...block(
        1,
        { type: "tool_use", id: "toolu_1", name: "exec_command", input: {} },
        { type: "input_json_delta", partial_json: '{"cmd":"true"}' },
      ),
      { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 5 } },
      { type: "message_stop" },
    ]);
  const { client, model } = await openScenario({ provider: 'wire_api = "anthropic"', script: replies(cut, calls) });
  const threadId = await client.start({ model: "claude-sonnet-5-6" });
  for (const text of ["one", "two"]) expect(await client.turn(threadId, text)).toMatchObject(COMPLETED);
  expect(model.requests).toHaveLength(4);
});

test("Gemini gets its thought signature back with the call", async () => {
  const extra_content = { google: { thought_signature: "SIGNED" } };
  const { name, arguments: args } = call("exec_command", { cmd: "true" }).item;
  const tool_calls = [{ index: 0, id: "c1", type: "function", function: { name, arguments: args }, extra_content }];
  const signed = (_, res) =>
    sse(res, [
      { id: "c", choices: [{ index: 0, delta: { role: "assistant", tool_calls }, finish_reason: "tool_calls" }] },
      "[DONE]",
    ]);
  const { client, model } = await openScenario({ provider: 'wire_api = "chat"', script: replies(signed) });
  expect(await client.turn(await client.start({ model: "gemini-3-pro" }))).toMatchObject(COMPLETED);
  expect(model.requests[1].messages.find((message) => message.tool_calls).tool_calls[0].extra_content).toEqual(
    extra_content,
  );
});
