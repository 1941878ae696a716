import { expect, onTestFinished, test, vi } from "vitest";
import { MAX_REPLY_ITEMS } from "../../src/model/stream-model.ts";
import { call, pause, say } from "../../src/testing/index.ts";
import { ask, events, failureOf, httpError, modelWith, providerAt, sse } from "./harness.ts";

const failed = (code: string, message = "scripted failure") =>
  events({ type: "response.failed", response: { error: { code, message } } });
const refused = (httpStatusCode: number) => ({ httpConnectionFailed: { httpStatusCode } });
const tooMany = { responseTooManyFailedAttempts: { httpStatusCode: 429 } };
const now = { "retry-after": "0" };

const overflow = (statedWindow?: number) => ({ info: "contextWindowExceeded", retryable: false, statedWindow });
const saying = (message: string, status = 400) => httpError(status, { message });
const inArray = (_, res) =>
  void res
    .writeHead(400)
    .end('[{"error":{"message":"The input token count (9) exceeds the maximum number of tokens allowed (1048576)."}}]');

test.each([
  [
    "400",
    httpError(400),
    { info: "other", retryable: false, refusal: { reason: expect.stringContaining("scripted") } },
  ],
  ["401", httpError(401), { info: refused(401), retryable: true, silent: false }],
  ["429", httpError(429), { info: tooMany, retryable: true, rateLimited: true }],
  ["429 with a wait", httpError(429, {}, { "retry-after": "2" }), { info: tooMany, retryAfterMs: 2000 }],
  ["429 with a wait in words", saying("Please retry in 3.5s.", 429), { retryAfterMs: 3500 }],
  ["429 that speaks of tokens", saying("You exceed the token limit for this minute", 429), { info: tooMany }],
  [
    "429 until a far date",
    httpError(429, {}, { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }),
    { retryAfterMs: 60_000 },
  ],
  [
    "a spent quota",
    httpError(429, { type: "usage_limit_reached" }, now),
    { info: "usageLimitExceeded", retryable: false },
  ],
  ["500", httpError(500), { info: "internalServerError", retryable: true, silent: true }],
  ["503", httpError(503), { info: refused(503), retryable: true, silent: true }],
  ["a dropped connection", (_, res) => void res.destroy(), { retryable: true, silent: true }],
  ["llama.cpp's 500 for an image", saying("image input is not supported", 500), { retryable: false, refusal: {} }],
  ["413", httpError(413), overflow()],
  ["Anthropic's overflow", saying("prompt is too long: 200251 tokens > 200000 maximum"), overflow(200_000)],
  ["vLLM's overflow", saying("This model's maximum context length is 8192 tokens. However"), overflow(8192)],
  ["Gemini's overflow, in an array", inArray, overflow(1_048_576)],
  [
    "LM Studio's overflow",
    saying("Trying to keep the first 6000 tokens, with context length of only 4096 tokens"),
    overflow(4096),
  ],
  ["Ollama's overflow", saying("the prompt is longer than the context length"), overflow()],
  [
    "llama.cpp's overflow",
    saying("request (20208 tokens) exceeds the available context size (16384 tokens)"),
    overflow(16_384),
  ],
  [
    "an overflow behind a router",
    httpError(400, { message: "Provider returned error", metadata: { raw: "prompt is too long" } }),
    overflow(),
  ],
  ["a cut stream", events({ type: "response.created" }), { info: "other", retryable: true }],
  ["a malformed event", events("{oops"), { info: "other", retryable: true }],
  ["a streamed overflow", failed("context_length_exceeded"), overflow()],
  ["a streamed refusal", failed("invalid_image"), { retryable: false, refusal: {} }],
  [
    "a streamed rate limit",
    failed("rate_limit_exceeded", "Please try again in 1.5s."),
    { info: "rateLimitExceeded", retryable: true, retryAfterMs: 1500 },
  ],
])("%s is typed, and left to the turn to repeat", async (_, script, failure) => {
  const model = await modelWith(script);
  expect((await failureOf(ask(providerAt(model.url, { requestMaxRetries: 2 })))).failure).toMatchObject(failure);
  expect(model.requests).toHaveLength(1);
});

test("a key is read at each request, named when missing and never shown", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const model = await modelWith((request, res) =>
    httpError(401, { message: `bad ${request.headers.authorization}` })(request, res),
  );
  const provider = providerAt(`${model.url}/`, {
    envKey: "SCRIPTED_KEY",
    headers: { "X-Fixed": "yes" },
    envHeaders: { "x-set": "SCRIPTED_KEY", "x-unset": "UNSET_VALUE" },
    queryParams: { token: "query-secret" },
  });
  expect((await failureOf(ask(provider))).message).toContain("SCRIPTED_KEY");
  expect(model.requests).toEqual([]);
  vi.stubEnv("SCRIPTED_KEY", "not-a-real-key\r\n");
  expect((await failureOf(ask(provider))).message).toBe(
    `${model.url}/responses answered with status 401: bad Bearer [redacted]`,
  );
  expect(model.requests[0].headers).toMatchObject({
    authorization: "Bearer not-a-real-key",
    "x-fixed": "yes",
    "x-set": "not-a-real-key",
  });
  expect(model.requests[0].headers).not.toHaveProperty("x-unset");
  vi.stubEnv("SCRIPTED_KEY", "two\nlines");
  expect((await failureOf(ask(provider))).message).toContain("Check the key");
});

test("a stream that goes quiet times out", async () => {
  const model = await modelWith(() => [say("so far"), pause(new Promise(() => {}))]);
  const error = await failureOf(ask(providerAt(model.url, { streamIdleTimeoutMs: 50 })));
  expect(error).toMatchObject({
    message: expect.stringContaining("idle timeout"),
    failure: { info: "other", retryable: true },
  });
});

test.each([
  ["an event", `data: ${"x".repeat(2 ** 20)}`],
  ["a reply", sse({ type: "response.output_text.delta", delta: "x".repeat(2 ** 20) })],
  [`${MAX_REPLY_ITEMS} items`, sse({ type: "response.output_item.done", ...call("add", {}) }).repeat(1000)],
])("a model that never stops fails at the limit on %s", async (what, chunk) => {
  const model = await modelWith((_, res) => void res.on("drain", () => res.write(chunk)).write(chunk));
  const error = await failureOf(ask(providerAt(model.url), undefined, { delta: () => {} }));
  expect(error).toMatchObject({ message: expect.stringContaining(what), failure: { retryable: false } });
});

test("a script that throws fails the request with its message", async () => {
  const model = await modelWith(() => Promise.reject(new Error("unexpected question")));
  expect((await failureOf(ask(providerAt(model.url)))).message).toContain("unexpected question");
});
