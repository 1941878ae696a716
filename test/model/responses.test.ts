import { expect, test } from "vitest";
import { outputFor, textMessage } from "../../src/protocol/model-items.ts";
import { call, raw, say, textsOf } from "../../src/testing/index.ts";
import { ask, events, failureOf, modelWith, providerAt, requestOf } from "./harness.ts";

const completed = { type: "response.completed", response: { id: "resp" } };
const thought = {
  type: "reasoning",
  id: "rs_1",
  summary: [{ type: "summary_text", text: "hm" }],
  encrypted_content: "SEALED",
};

test("a reply streams its text, calls and usage", async () => {
  const model = await modelWith(() => [say("he", "llo"), call("add", { a: 1 }, "maths")]);
  const { started, deltas, items, usage, truncated } = await ask(providerAt(model.url));
  const { id } = started[0];
  expect(deltas).toEqual(["he", "llo"].map((text) => ({ type: "text", itemId: id, text })));
  expect(items).toMatchObject([
    { type: "message", id, content: [{ type: "output_text", text: "hello" }] },
    { type: "function_call", name: "add", namespace: "maths", arguments: '{"a":1}' },
  ]);
  expect(usage).toMatchObject({ inputTokens: 100, outputTokens: 20, totalTokens: 120 });
  expect(truncated).toBe(false);
});

test("the request carries the settings, with the instructions as its first message", async () => {
  const model = await modelWith();
  const schema = { type: "object", properties: {}, additionalProperties: false };
  const caller = { threadId: "child", sessionId: "root", parentThreadId: "parent", originator: "é\napp" };
  const settings = {
    effort: "high",
    summary: "auto",
    serviceTier: "flex",
    outputSchema: schema,
    maxOutputTokens: 99,
  } as const;
  await ask(providerAt(model.url), requestOf(undefined, { ...settings, caller }));
  await ask(providerAt(model.url), requestOf(undefined, { serviceTier: "default", summary: "none" }));
  const [full, plain] = model.requests;
  expect(full).toMatchObject({
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    prompt_cache_key: "root",
    reasoning: { effort: "high", summary: "auto" },
    service_tier: "flex",
    max_output_tokens: 99,
    text: { format: { type: "json_schema", strict: true, schema } },
    input: [textMessage("developer", "Be brief."), textMessage("user", "hi")],
  });
  expect(full.headers).toMatchObject({
    "thread-id": "child",
    "session-id": "root",
    "x-codex-parent-thread-id": "parent",
    originator: "__app",
  });
  for (const field of ["service_tier", "reasoning", "text", "instructions"]) expect(plain).not.toHaveProperty(field);
});

test("reasoning streams as summary parts and plain text", async () => {
  const model = await modelWith(
    events(
      { type: "response.output_item.added", item: { ...thought, summary: [] } },
      { type: "response.reasoning_summary_part.added", item_id: "rs_1", summary_index: 1 },
      { type: "response.reasoning_summary_text.delta", item_id: "rs_1", summary_index: 1, delta: "hm" },
      { type: "response.reasoning_text.delta", item_id: "rs_1", content_index: 0, delta: "so" },
      { type: "response.output_item.done", item: thought },
      completed,
    ),
  );
  const { deltas, items, usage } = await ask(providerAt(model.url));
  expect(deltas).toEqual([
    { type: "summaryPart", itemId: "rs_1", index: 1 },
    { type: "summary", itemId: "rs_1", index: 1, text: "hm" },
    { type: "reasoning", itemId: "rs_1", index: 0, text: "so" },
  ]);
  expect([items, usage]).toEqual([[thought], null]);
});

test("a reply is replayed without ids, whatever the order of its keys", async () => {
  const step = call("add", {});
  const model = await modelWith(() => [raw(thought), say('"id":"x",'), step]);
  const { items } = await ask(providerAt(model.url));
  const history = [...items, outputFor(items[2], "3")];
  const reversed = history.map((item) => Object.fromEntries(Object.entries(item).reverse()));
  for (const stored of [history, reversed]) {
    await ask(providerAt(model.url), requestOf(stored));
    expect(model.requests.at(-1)!.input.slice(1)).toEqual(history.map(({ id: _, ...item }) => item));
  }
});

test("reasoning that the API could not restore is left out, mail becomes text, and unknown items stay", async () => {
  const model = await modelWith();
  const search = { type: "web_search_call", id: "ws_1", status: "completed" };
  const mail = (encrypted_content: string) => ({
    type: "agent_message",
    author: "/root/a",
    content: [
      { type: "input_text", text: "FINAL_ANSWER" },
      { type: "encrypted_content", encrypted_content },
    ],
  });
  const unsealed = [null, "", "heddle:anthropic:{}"].map((encrypted_content) => ({
    type: "reasoning",
    id: "rs_2",
    encrypted_content,
    summary: [],
  }));
  await ask(providerAt(model.url), requestOf([...unsealed, search, mail("42"), mail("gAAAAABcipher")]));
  const [request] = model.requests;
  expect(request.input.map(({ type }) => type)).toEqual(["message", "web_search_call", "message", "message"]);
  expect(request.input[1]).toEqual(search);
  expect(textsOf(request, "user")).toEqual([
    "Message from the agent /root/a:\nFINAL_ANSWER\n42",
    "Message from the agent /root/a:\nFINAL_ANSWER\n[encrypted, not readable]",
  ]);
});

test("a server that sends no ids and announces no item still yields one started message", async () => {
  const item = { type: "message", content: [{ type: "refusal", refusal: "No." }] };
  const model = await modelWith(
    events({ type: "response.refusal.delta", delta: "No." }, { type: "response.output_item.done", item }, completed),
  );
  const { started, deltas, items } = await ask(providerAt(model.url));
  expect(started).toHaveLength(1);
  expect(deltas[0].itemId).toBe(started[0].id);
  expect(items).toEqual([{ ...started[0], content: [{ type: "output_text", text: "No." }] }]);
});

test("the token limit truncates a reply and drops its half call, while a filter fails it", async () => {
  const half = { type: "response.output_item.done", item: { ...call("add", {}).item, status: "incomplete" } };
  const stopped = (reason: string) =>
    events(half, { type: "response.incomplete", response: { incomplete_details: { reason } } });
  const model = await modelWith(stopped("max_output_tokens"));
  expect(await ask(providerAt(model.url))).toMatchObject({ truncated: true, items: [] });
  model.script = stopped("content_filter");
  expect((await failureOf(ask(providerAt(model.url)))).message).toContain("content_filter");
});

test("a long history is sent whole as it grows, is rewritten, and loses its instructions", async () => {
  const model = await modelWith();
  const [a, b, c, d] = ["aé", "b😀", "c", "d"].map((text) => text.repeat(20_000));
  const histories = [[a], [a, b], [a, b, "short"], [a, b, "other"], [a, b, "other", c, d], [a], [d, c]];
  for (const [index, texts] of histories.entries()) {
    const items = texts.map((text) => textMessage("user", text));
    await ask(providerAt(model.url), requestOf(items, index % 3 === 2 ? { instructions: "" } : {}));
  }
  expect(model.requests.map((request) => textsOf(request, "user"))).toEqual(histories);
});
