import { globSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { methods } from "../../src/server/methods.ts";

test("every served method is called, by name, in a test that a plain clone runs", () => {
  const files = globSync(["test/*/*.test.ts", "test/support/*.ts"]);
  const code = files.map((file) => readFileSync(file, "utf8").replace(/^\s*(\/\/|\/?\*).*/gm, "")).join("\n");
  const called = new Set(Array.from(code.matchAll(/\.(?:call|request)\(\s*"([^"]+)"/g), ([, method]) => method));
  expect(Object.keys(methods).filter((method) => !called.has(method))).toEqual([]);
});
