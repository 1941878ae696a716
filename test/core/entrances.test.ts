// The checks that all JSON from outside passes, and the lines that Heddle writes.
import { runInNewContext } from "node:vm";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { HeddleError, messageOf } from "../../src/protocol/errors.ts";
import { MAX_JSON_DEPTH, sanitizeJson } from "../../src/protocol/json-limits.ts";
import { jsonLine } from "../../src/protocol/json-lines.ts";
import { call, raw, say, textsOf } from "../../src/testing/index.ts";
import { relay } from "../library/support.ts";
import { makeSite } from "../support/site.ts";

const nested = (depth: number) => JSON.parse("[".repeat(depth) + "]".repeat(depth));

test("JSON is refused past its depth or size", () => {
  expect(sanitizeJson(nested(MAX_JSON_DEPTH))).toEqual(nested(MAX_JSON_DEPTH));
  expect(() => sanitizeJson(nested(MAX_JSON_DEPTH + 1))).toThrow("nested at most 200 deep");
  expect(() => sanitizeJson(nested(100_000))).toThrow("nested at most 200 deep");
  for (const value of ["x".repeat(101), Array(101).fill(0), { ["k".repeat(101)]: 0 }])
    expect(() => sanitizeJson(value, { maxChars: 100 })).toThrow("at most 100 characters");
});

test("lone surrogates are replaced in strings and keys, and all else is kept", () => {
  expect(sanitizeJson(JSON.parse('{"a\\ud83d":["\\ude00b","😀"]}'))).toEqual({ "a\ufffd": ["\ufffdb", "😀"] });
  const json = '{"__proto__":{"a":1}}';
  expect(JSON.stringify(sanitizeJson(JSON.parse(json)))).toBe(json);
  fc.assert(
    fc.property(fc.json({ stringUnit: "grapheme" }), (text) => {
      expect(sanitizeJson(JSON.parse(text))).toEqual(JSON.parse(text));
    }),
    { seed: 1 },
  );
});

test("a line holds no line separator, and reads back the same", () => {
  const value = { "\u2028": ["a\u2029b", "\\\u2028", "\\u2028"] };
  expect(jsonLine(value)).toMatch(/^.*\n$/);
  expect(JSON.parse(jsonLine(value))).toEqual(value);
});

test("line separators from a model or a client are escaped in deltas, items, stored pages and errors", async () => {
  const text = "a\u2028b\u2029c";
  const site = await makeSite({ script: (request) => [say(textsOf(request, "user").at(-1)!)] });
  const client = await site.launch();
  let written = "";
  client.process.stdout.on("data", (chunk) => {
    written += chunk;
  });
  const threadId = await client.start();
  expect((await client.turn(threadId, text)).items[0].text).toBe(text);
  const { data } = await client.request("thread/items/list", { threadId });
  expect(data.at(-1).item.text).toBe(text);
  await expect(client.request(text, {})).rejects.toThrow(text);
  expect(written).not.toMatch(/[\u2028\u2029]/);
});

test("a character that a model splits between deltas reaches the client whole, and half of one never does", async () => {
  const client = await (await makeSite({ script: () => [say("a\ud83d", "\ude00b", "\ude00c")] })).launch();
  expect((await client.turn(await client.start())).items[0].text).toBe("a😀b\ufffdc");
  expect(client.seen("item/agentMessage/delta").map(({ delta }) => delta)).toEqual(["a", "😀b", "\ufffdc"]);
});

test("a model's item that is nested too deep fails its turn, and the thread goes on", async () => {
  const site = await makeSite({ script: () => [raw({ type: "novel", value: nested(300) })] });
  const client = await site.launch();
  const threadId = await client.start();
  expect((await client.turn(threadId)).error.message).toContain("nested at most 200 deep");
  site.model.script = () => [say("ok")];
  expect((await client.turn(threadId)).status).toBe("completed");
});

test.each(["responses", "chat", "anthropic"])(
  "arguments that are nested too deep fail only their call: %s",
  async (wire) => {
    const deep = call("update_plan", {});
    deep.item.arguments = `{"plan":${"[".repeat(50_000)}${"]".repeat(50_000)}}`;
    const site = await makeSite({ provider: `wire_api = "${wire}"`, script: (request) => relay(request, deep) });
    const client = await site.launch();
    expect((await client.turn(await client.start())).items[0].text).toContain("nested at most 200 deep");
  },
);

const revoked = Proxy.revocable({}, {});
revoked.revoke();
const circular: any = { code: 7 };
circular.self = circular;

test.each([
  ["an error", new Error("out of ink"), "out of ink"],
  ["an error with no message", new RangeError(), "RangeError"],
  ["an error of another realm", runInNewContext('new Error("out of ink")'), "out of ink"],
  ["several errors", new AggregateError([new Error("no ink"), { status: 404 }]), 'no ink; {"status":404}'],
  ["an object with a message", { message: "out of ink", status: 500 }, "out of ink"],
  ["an object", { status: 404, size: 1n }, '{"status":404,"size":"1"}'],
  ["an object with no prototype", Object.assign(Object.create(null), { a: 1 }), '{"a":1}'],
  ["an object that describes itself", new URL("https://example.com/"), "https://example.com/"],
  ["a circular object", circular, "an object with the fields code, self"],
  ["a symbol", Symbol("ink"), "Symbol(ink)"],
  ["nothing", undefined, "undefined"],
])("%s that is thrown has a readable message", (_, thrown, message) => {
  expect(messageOf(thrown)).toBe(message);
});

test("a thrown value that refuses to be read still gives an error", () => {
  expect(HeddleError.from(revoked.proxy).message).toBe("a value that cannot be read");
});
