// Turns: event order, the request to the model, steering, interruption, model failures and compaction.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause, say, textsOf } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { forever, gate, holds } from "../support/site.ts";
import { openScenario, refused } from "./scenario.ts";
import { events, httpError, replies } from "./scripts.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const retries = (request, stream) => ({ provider: `request_max_retries = ${request}\nstream_max_retries = ${stream}` });

test("a turn streams its items in order between turn/started and turn/completed", async () => {
  const { client } = await openScenario({ script: () => [say("he", "llo")] });
  const threadId = await client.start();
  const { turn } = await client.call("turn/start", { threadId, input: input("hi"), clientUserMessageId: "mine" });
  expect(turn.status).toBe("inProgress");
  const done = await client.ended(turn.id);

  const stream = client.log.filter(({ method }) => /^(turn\/(started|completed)|item\/)/.test(method));
  expect(
    stream.map(({ method, params }) => `${method} ${params.item?.type ?? params.delta ?? params.turn.status}`),
  ).toEqual([
    "turn/started inProgress",
    "item/started userMessage",
    "item/completed userMessage",
    "item/started agentMessage",
    "item/agentMessage/delta he",
    "item/agentMessage/delta llo",
    "item/completed agentMessage",
    "turn/completed completed",
  ]);
  for (const { params } of stream)
    expect([params.threadId, params.turnId ?? params.turn.id]).toEqual([threadId, turn.id]);
  const [message] = client.items("agentMessage");
  expect(message.text).toBe("hello");
  expect(client.seen("item/agentMessage/delta")[0].itemId).toBe(message.id);
  expect(client.items("userMessage")[0].clientId).toBe("mine");
  expect(done.items.at(-1).text).toBe("hello");
  expect(done.error).toBe(null);
  expect(
    client
      .seen("thread/status/changed")
      .map(({ status }) => status.type)
      .slice(-2),
  ).toEqual(["active", "idle"]);
});

test("each request repeats the one before under a stable cache key, and token usage adds up", async () => {
  const { client, model } = await openScenario({ script: replies([say("first answer")]) });
  const threadId = await client.start();
  await client.turn(threadId, "one");
  await client.turn(threadId, "two");
  const [first, second] = model.requests;
  expect(second.input.slice(0, first.input.length)).toEqual(first.input);
  expect(second.tools).toEqual(first.tools);
  expect(textsOf(second, "user").slice(-2)).toEqual(["one", "two"]);
  expect(textsOf(second, "assistant")).toEqual(["first answer"]);
  for (const request of model.requests)
    expect([request.model, request.stream, request.store, request.prompt_cache_key]).toEqual([
      "scripted",
      true,
      false,
      threadId,
    ]);
  const { total, last } = client.seen("thread/tokenUsage/updated").at(-1).tokenUsage;
  expect([total.inputTokens, total.outputTokens, total.totalTokens, last.totalTokens]).toEqual([200, 40, 240, 120]);
});

test("the model is given the instructions, AGENTS.md and the working folder", async () => {
  const { client, model, site } = await openScenario({
    prepare: (site) => writeFileSync(join(site.cwd, "AGENTS.md"), "AGENTS_MARK"),
  });
  await client.turn(
    await client.start({ cwd: site.cwd, baseInstructions: "BASE_MARK", developerInstructions: "DEVELOPER_MARK" }),
    "hi",
  );
  for (const marker of ["BASE_MARK", "DEVELOPER_MARK", "AGENTS_MARK", site.cwd])
    expect(holds(model.requests[0], marker), marker).toBe(true);
});

test("env_key becomes the bearer token, and without that variable the turn fails unsent", async () => {
  const { client, model } = await openScenario({
    provider: 'env_key = "SCRIPTED_KEY"\nhttp_headers = { x-fixed = "yes" }',
    env: { SCRIPTED_KEY: "not-a-real-key" },
  });
  await client.turn(await client.start(), "hi");
  expect(model.requests[0].headers.authorization).toBe("Bearer not-a-real-key");
  expect(model.requests[0].headers["x-fixed"]).toBe("yes");

  const turn = await client.turn(
    await client.start({ config: { "model_providers.scripted.env_key": "UNSET_KEY" } }),
    "hi",
  );
  expect(turn.status).toBe("failed");
  expect(turn.error.message).toMatch(/UNSET_KEY/);
  expect(model.requests).toHaveLength(1);
});

test("inline and local images reach the model as data URLs", async () => {
  const { client, model, site } = await openScenario({
    prepare: (site) => writeFileSync(join(site.cwd, "dot.png"), PNG, "base64"),
  });
  const parts = [
    ...input("look"),
    { type: "image", url: `data:image/png;base64,${PNG}` },
    { type: "localImage", path: join(site.cwd, "dot.png") },
  ];
  await client.turn(await client.start(), "", { input: parts });
  const images = model.requests[0].input.at(-1).content.filter((part) => part.type === "input_image");
  expect(images).toHaveLength(2);
  for (const image of images) expect(image.image_url).toMatch(/^data:image\/png;base64,/);
  expect(client.items("userMessage")[0].content.map((part) => part.type)).toEqual(["text", "image", "localImage"]);
});

test("model and effort overrides stay for later turns, while outputSchema lasts one turn", async () => {
  const { client, model } = await openScenario({ script: replies([say('{"answer":"yes"}')]) });
  const schema = {
    type: "object",
    properties: { answer: { type: "string" } },
    required: ["answer"],
    additionalProperties: false,
  };
  const threadId = await client.start();
  await client.turn(threadId, "one", { model: "other", effort: "high", outputSchema: schema });
  await client.turn(threadId, "two");
  for (const request of model.requests) expect([request.model, request.reasoning.effort]).toEqual(["other", "high"]);
  const { format } = model.requests[0].text;
  expect([format.type, format.strict, format.schema]).toEqual(["json_schema", true, schema]);
  expect(model.requests[1].text?.format).toBe(undefined);
});

const thought = {
  type: "reasoning",
  id: "rs_1",
  summary: [{ type: "summary_text", text: "thinking" }],
  encrypted_content: "SEALED",
};
const thinks = events(
  { type: "response.output_item.added", output_index: 0, item: { ...thought, summary: [] } },
  { type: "response.reasoning_summary_part.added", item_id: "rs_1", output_index: 0, summary_index: 0 },
  {
    type: "response.reasoning_summary_text.delta",
    item_id: "rs_1",
    output_index: 0,
    summary_index: 0,
    delta: "thinking",
  },
  { type: "response.output_item.done", output_index: 0, item: thought },
  { type: "response.completed", response: { id: "resp_thought" } },
);

test("reasoning is streamed to the client and handed back to the model still sealed", async () => {
  const { client, model } = await openScenario({ script: replies(thinks) });
  const threadId = await client.start();
  await client.turn(threadId, "one");
  const [item] = client.items("reasoning");
  expect(item.summary).toEqual(["thinking"]);
  expect(client.seen("item/reasoning/summaryTextDelta").map((p) => [p.itemId, p.summaryIndex, p.delta])).toEqual([
    [item.id, 0, "thinking"],
  ]);
  await client.turn(threadId, "two");
  expect(model.requests[1].include).toContain("reasoning.encrypted_content");
  expect(model.requests[1].input.find(({ type }) => type === "reasoning").encrypted_content).toBe("SEALED");
});

test("turn/steer and a second turn/start both join the running turn", async () => {
  const { client, model } = await openScenario();
  const { opened, open } = gate();
  model.script = replies([say("working"), pause(opened)]);
  const threadId = await client.start();
  const turnId = await client.begin(threadId, "one");
  await client.waitFor("item/agentMessage/delta");
  expect((await client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input("two") })).turnId).toBe(
    turnId,
  );
  expect(await client.begin(threadId, "three")).toBe(turnId);
  open();
  expect((await client.ended(turnId)).status).toBe("completed");
  expect(client.seen("turn/started")).toHaveLength(1);
  expect(textsOf(model.requests.at(-1), "user").slice(-3)).toEqual(["one", "two", "three"]);
  expect(client.items("userMessage").map((item) => item.content[0].text)).toEqual(["one", "two", "three"]);
});

test("steering or interrupting is refused unless it names the running turn", async () => {
  const { client } = await openScenario({ script: () => [say("working"), pause(forever)] });
  const threadId = await client.start();
  const refusesBoth = async () => {
    await refused(client.call("turn/steer", { threadId, expectedTurnId: "other", input: input("x") }));
    await refused(client.call("turn/interrupt", { threadId, turnId: "other" }));
  };
  await refusesBoth();
  await client.begin(threadId, "one");
  await client.waitFor("item/agentMessage/delta");
  await refusesBoth();
  expect(client.seen("turn/completed")).toHaveLength(0);
});

test("turn/interrupt ends the turn, drops the model's stream and keeps the history", async () => {
  const { client, model } = await openScenario();
  const dropped = gate();
  model.script = replies((_, res) => {
    res.on("close", dropped.open);
    return [say("so far"), pause(forever)];
  });
  const threadId = await client.start();
  const turnId = await client.begin(threadId, "one");
  await client.waitFor("item/completed", ({ item }) => item.type === "agentMessage");
  expect(await client.call("turn/interrupt", { threadId, turnId })).toEqual({});
  expect((await client.ended(turnId)).status).toBe("interrupted");
  await dropped.opened;
  expect((await client.turn(threadId, "two")).status).toBe("completed");
  expect(textsOf(model.requests[1], "user")).toContain("one");
  expect(textsOf(model.requests[1], "assistant")).toEqual(["so far"]);
});

test("a model failure fails the turn with a typed error, and the thread stays usable", async () => {
  const { client, model } = await openScenario({ ...retries(0, 0) });
  const threadId = await client.start();
  const failures = [
    [httpError(401), { httpConnectionFailed: { httpStatusCode: 401 } }],
    [httpError(429), { responseTooManyFailedAttempts: { httpStatusCode: 429 } }],
    [httpError(429, { type: "usage_limit_reached" }), "usageLimitExceeded"],
    [httpError(500), "internalServerError"],
  ];
  for (const [script, info] of failures) {
    model.script = script;
    const turn = await client.turn(threadId, "hi");
    expect([turn.status, turn.error.codexErrorInfo]).toEqual(["failed", info]);
    const notice = await client.waitFor("error", ({ turnId }) => turnId === turn.id);
    expect([notice.willRetry, notice.error.codexErrorInfo]).toEqual([false, info]);
  }
  expect(model.requests).toHaveLength(failures.length);
  model.script = () => [say("back")];
  expect((await client.turn(threadId, "again")).status).toBe("completed");
});

test("request_max_retries covers a 500 in silence, but a 400 is never retried", async () => {
  const { client, model } = await openScenario({
    ...retries(2, 0),
    script: replies(httpError(500), httpError(500), [say("ok")], httpError(400)),
  });
  const threadId = await client.start();
  expect((await client.turn(threadId, "one")).status).toBe("completed");
  expect([model.requests.length, client.seen("error").length]).toEqual([3, 0]);
  expect((await client.turn(threadId, "two")).status).toBe("failed");
  expect(model.requests).toHaveLength(4);
});

const cut = events(
  {
    type: "response.output_item.added",
    output_index: 0,
    item: { type: "message", role: "assistant", id: "msg_cut", content: [] },
  },
  { type: "response.output_text.delta", item_id: "msg_cut", output_index: 0, content_index: 0, delta: "HALF_SAID" },
);

test("a cut stream is announced and retried up to stream_max_retries, without its partial text", async () => {
  const { client, model } = await openScenario({ ...retries(0, 1), script: replies(cut, [say("whole")], cut, cut) });
  const threadId = await client.start();
  expect((await client.turn(threadId, "one")).status).toBe("completed");
  expect((await client.turn(threadId, "two")).status).toBe("failed");
  expect(client.seen("error").map(({ willRetry }) => willRetry)).toEqual([true, true, false]);
  expect(model.requests).toHaveLength(4);
  expect(model.requests.some((request) => holds(request, "HALF_SAID"))).toBe(false);
});

test("thread/compact/start runs a turn that swaps the model's words for a summary", async () => {
  const { client, model } = await openScenario({ script: replies([say("OLD_ANSWER")], [say("THE_SUMMARY")]) });
  const threadId = await client.start({ developerInstructions: "DEVELOPER_MARK" });
  const first = await client.turn(threadId, "OLD_QUESTION");
  expect(await client.call("thread/compact/start", { threadId })).toEqual({});
  expect((await client.waitFor("turn/completed", ({ turn }) => turn.id !== first.id)).turn.status).toBe("completed");
  expect(client.items("contextCompaction")).toHaveLength(1);
  expect(client.items("agentMessage").map((item) => item.text)).toEqual(["OLD_ANSWER"]);
  expect(holds(model.requests[1], "OLD_ANSWER")).toBe(true);
  await client.turn(threadId, "next");
  expect(
    ["THE_SUMMARY", "OLD_QUESTION", "DEVELOPER_MARK", "OLD_ANSWER"].map((marker) => holds(model.requests[2], marker)),
  ).toEqual([true, true, true, false]);
});

test("past model_auto_compact_token_limit the next turn compacts first", async () => {
  const { client, model } = await openScenario({
    top: "model_auto_compact_token_limit = 110",
    script: replies([say("OLD_ANSWER")], [say("THE_SUMMARY")]),
  });
  const threadId = await client.start();
  await client.turn(threadId, "one");
  const turn = await client.turn(threadId, "NEW_QUESTION");
  expect((await client.waitFor("item/completed", ({ item }) => item.type === "contextCompaction")).turnId).toBe(
    turn.id,
  );
  expect(["THE_SUMMARY", "NEW_QUESTION", "OLD_ANSWER"].map((marker) => holds(model.requests.at(-1), marker))).toEqual([
    true,
    true,
    false,
  ]);
});
