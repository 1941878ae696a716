import { expect, onTestFinished, test, vi } from "vitest";
import { commandEnvironment } from "../../src/environment/local/shell/variables.ts";
import { runBounded, runKillable } from "../../src/support/killable.ts";
import { checkAnswer } from "../../src/tools/output-schema-check.ts";

const schemaJson = JSON.stringify({ type: "string", pattern: "^(a+)+$" });
const QUICK = { schemaJson, answer: '"aaa"', allErrors: false };
const ENDLESS = { ...QUICK, answer: `"${"a".repeat(60)}!"` };
const PATIENT = { what: "The check", timeoutMs: 50_000 };

test("endless work is killed at its timeout, and work that waits behind it keeps its own time", async () => {
  const endless = [1, 2, 3].map(() => runKillable("checkAnswer", ENDLESS, { what: "The check", timeoutMs: 300 }));
  const outcomes = await Promise.allSettled([...endless, runKillable("checkAnswer", QUICK, PATIENT)]);
  const killed = { reason: { code: "limit_reached", message: "The check took more than 0.3 s" } };
  expect(outcomes).toMatchObject([killed, killed, killed, { status: "fulfilled", value: { mismatch: undefined } }]);
});

test("bounded work that runs long leaves the thread, and ends when its signal aborts", async () => {
  const controller = new AbortController();
  const endless = runBounded("checkAnswer", checkAnswer, ENDLESS, { ...PATIENT, signal: controller.signal });
  expect(await runBounded("checkAnswer", checkAnswer, { ...QUICK, answer: "1" }, PATIENT)).toEqual({
    mismatch: "answer must be string",
  });
  controller.abort(new Error("interrupted"));
  await expect(endless).rejects.toThrow("interrupted");
});

test("a task's own error reaches the caller", async () => {
  await expect(runBounded("none", (text: string) => JSON.parse(text), "{", PATIENT)).rejects.toThrow(SyntaxError);
  await expect(runKillable("none", null as never, PATIENT)).rejects.toThrow("no killable task named none");
});

test("a glob with many stars matches variables as any glob does, without backtracking", () => {
  const name = `${"A".repeat(80)}C`;
  vi.stubEnv(name, "1").stubEnv("AB_AB_X", "1").stubEnv("AB_X", "1").stubEnv("XA-B", "1");
  onTestFinished(() => void vi.unstubAllEnvs());
  const kept = (glob: string) =>
    Object.keys(
      commandEnvironment({ inherit: "all", exclude: [], includeOnly: [glob], secretNames: [], set: {} } as any),
    );
  expect([kept(`${"*a".repeat(30)}*b`), kept(`${"*a".repeat(30)}*c`)]).toEqual([[], [name]]);
  expect([kept("*ab*ab**_x"), kept("x?*?b*")]).toEqual([["AB_AB_X"], ["XA-B"]]);
});
