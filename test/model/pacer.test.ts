// A provider and its callers on a fake clock, so that the figures are exact and cost no time.
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Pacer } from "../../src/model/pacer.ts";
import { newPaceMemory, SharedPace } from "../../src/model/shared-pace.ts";

// A real process is some time old at its first request.
beforeEach(() => void vi.useFakeTimers().advanceTimersByTime(1000));
afterEach(() => void vi.useRealTimers());

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const { signal } = new AbortController();
const newPacer = (memory = newPaceMemory(), key = "provider model") => new Pacer(new SharedPace(memory, key));

function bucket(perSecond: number, burst: number) {
  let [tokens, atMs] = [burst, performance.now()];
  return () => {
    tokens = Math.min(burst, tokens + ((performance.now() - atMs) * perSecond) / 1000);
    atMs = performance.now();
    return tokens >= 1 && tokens-- > 0;
  };
}

function fixedWindow(perSecond: number) {
  const counts = new Map<number, number>();
  return () => {
    const second = Math.floor(performance.now() / 1000);
    return counts.set(second, (counts.get(second) ?? 0) + 1).get(second)! <= perSecond;
  };
}

test.each([
  ["a bucket", () => bucket(50, 50), {}],
  ["a bucket that asks for a wait", () => bucket(50, 50), { "retry-after": "1" }],
  ["a small bucket", () => bucket(50, 5), {}],
  ["a fixed window", () => fixedWindow(50), {}],
  ["a fixed window that asks for a wait", () => fixedWindow(50), { "retry-after": "1" }],
])(
  "against %s, 1,000 callers in 4 workers get over 40 of 50 requests a second, and under 1 in 20 is refused",
  async (_, makeLimit, headers) => {
    const [memory, allows, startedAtMs] = [newPaceMemory(), makeLimit(), performance.now()];
    const pacers = Array.from({ length: 4 }, () => newPacer(memory));
    let refused = 0;
    async function caller(_, index) {
      for (;;) {
        const verdict = await pacers[index % pacers.length].admit(new AbortController().signal);
        const allowed = allows();
        await sleep(5);
        verdict(allowed ? 200 : 429, allowed ? {} : headers);
        if (allowed) return performance.now();
        refused++;
        await sleep(200);
      }
    }
    const ends = Promise.all(Array.from({ length: 1000 }, caller));
    await vi.runAllTimersAsync();
    expect(1000 / ((Math.max(...(await ends)) - startedAtMs) / 1000)).toBeGreaterThan(40);
    expect(refused / (1000 + refused)).toBeLessThan(0.05);
  },
);

test("requests that get no answer do not hold up the others for long", async () => {
  const pacer = newPacer();
  let started = 0;
  for (let count = 0; count < 1000; count++)
    void Promise.resolve(pacer.admit(new AbortController().signal)).then(() => started++);
  await vi.advanceTimersByTimeAsync(3000);
  expect(started).toBe(1000);
});

test("one 429's Retry-After holds every caller, a caller may leave, and a minute later the pace is free again", async () => {
  const pacer = newPacer();
  (await pacer.admit(signal))(429, { "retry-after": "3" });
  const leaver = new AbortController();
  const left = Promise.resolve(pacer.admit(leaver.signal)).catch(() => "left");
  const startedAt = Promise.resolve(pacer.admit(signal)).then(() => performance.now());
  const nowMs = performance.now();
  leaver.abort();
  await vi.advanceTimersByTimeAsync(61_000);
  expect([await left, (await startedAt) - nowMs]).toEqual(["left", 3000]);
  await pacer.admit(signal);
  expect(pacer.isLimited).toBe(false);
});

test("a header that says that nothing remains slows the pace before any 429", async () => {
  const pacer = newPacer();
  (await pacer.admit(signal))(200, { "x-ratelimit-remaining-requests": "0" });
  expect(pacer.admit(signal)).toBeInstanceOf(Promise);
});

test("a 429 in one worker slows the others, but not another model", async () => {
  const memory = newPaceMemory();
  (await newPacer(memory).admit(signal))(429);
  expect([newPacer(memory).isLimited, newPacer(memory, "provider other").isLimited]).toEqual([true, false]);
});
