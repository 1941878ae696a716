import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { methods } from "../../src/server/methods.ts";
import { CLIENT_REQUESTS } from "./support/schema.ts";

function namesInTable(heading: string): string[] {
  const section = readFileSync("docs/protocol.md", "utf8").split(`### ${heading}\n`)[1]!.split("\n#")[0]!;
  const rows = section.split("\n").filter((line) => line.startsWith("|"));
  return Array.from(rows.join().matchAll(/`(.+?)`/g), ([, name]) => name!);
}

test("docs/protocol.md says of each of Codex's methods whether it is served", () => {
  const all = [...CLIENT_REQUESTS.keys()];
  expect(namesInTable("Served").sort()).toEqual(all.filter((name) => name in methods).sort());

  const patterns = namesInTable("Not served").map((name) => new RegExp(`^${name.replace("*", ".*")}$`));
  const unserved = all.filter((name) => !(name in methods));
  expect(unserved.filter((name) => !patterns.some((pattern) => pattern.test(name)))).toEqual([]);
  expect(patterns.filter((pattern) => !unserved.some((name) => pattern.test(name)))).toEqual([]);
});
