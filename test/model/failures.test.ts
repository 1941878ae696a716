import { expect, onTestFinished, test, vi } from "vitest";
import { MAX_REPLY_ITEMS } from "../../src/model/stream-model.ts";
import { call, pause, say } from "../../src/testing/index.ts";
import { ask, events, failureOf, httpError, inTurn, modelWith, providerAt, sse } from "./harness.ts";

const failed = (code: string, message = "scripted failure") =>
  events({ type: "response.failed", response: { error: { code, message } } });
const refused = (httpStatusCode: number) => ({ httpConnectionFailed: { httpStatusCode } });
const tooMany = { responseTooManyFailedAttempts: { httpStatusCode: 429 } };
const now = { "retry-after": "0" };

test.each([
  ["400", httpError(400), 1, { info: "other", retryable: false }],
  [
    "an overflow",
    httpError(400, { message: "prompt is too long: 9 tokens" }),
    1,
    { info: "contextWindowExceeded", retryable: false },
  ],
  ["401", httpError(401), 1, { info: refused(401), retryable: true }],
  ["429", httpError(429), 1, { info: tooMany, retryable: false, rateLimited: true }],
  [
    "429 with a wait",
    httpError(429, {}, { "retry-after": "2" }),
    1,
    { info: tooMany, retryable: true, retryAfterMs: 2000 },
  ],
  [
    "429 until a far date",
    httpError(429, {}, { "retry-after": "Fri, 01 Jan 2100 00:00:00 GMT" }),
    1,
    { retryAfterMs: 60_000 },
  ],
  [
    "a spent quota",
    httpError(429, { type: "usage_limit_reached" }, now),
    1,
    { info: "usageLimitExceeded", retryable: false },
  ],
  ["500", httpError(500, {}, now), 3, { info: "internalServerError", retryable: true }],
  ["503", httpError(503, {}, now), 3, { info: refused(503), retryable: true }],
  ["a cut stream", events({ type: "response.created" }), 1, { info: "other", retryable: true }],
  ["a malformed event", events("{oops"), 1, { info: "other", retryable: true }],
  ["a streamed overflow", failed("context_length_exceeded"), 1, { info: "contextWindowExceeded", retryable: false }],
  [
    "a streamed rate limit",
    failed("rate_limit_exceeded", "Please try again in 1.5s."),
    1,
    { info: "rateLimitExceeded", retryable: true, retryAfterMs: 1500 },
  ],
])("%s is typed, and repeated in silence only if it should be", async (_, script, requests, failure) => {
  const model = await modelWith(script);
  expect((await failureOf(ask(providerAt(model.url, { requestMaxRetries: 2 })))).failure).toMatchObject(failure);
  expect(model.requests).toHaveLength(requests);
});

test("a dropped connection and a 500 are covered up when a retry succeeds", async () => {
  const model = await modelWith(
    inTurn(
      (_, res) => void res.destroy(),
      httpError(500, {}, now),
      () => [say("ok")],
    ),
  );
  expect((await ask(providerAt(model.url, { requestMaxRetries: 2 }))).items).toHaveLength(1);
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
