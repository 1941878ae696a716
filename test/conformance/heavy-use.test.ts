// Heavy or odd but legitimate use, of kinds that users of agent servers report. None may cost a thread its future.
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { crc32, deflateSync } from "node:zlib";
import { expect, test } from "vitest";
import { call, pause, say } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { echo, gate, holds, lastUserText } from "../support/site.ts";
import { writeFiles } from "../tools/support.ts";
import { openScenario } from "./scenario.ts";
import { direct, httpError, perform } from "./scripts.ts";
import { dynamicTool, hold } from "./threads.ts";

const SUMMARISING = 'compact_prompt = "SUM_UP"';
const asksForSummary = (request) => lastUserText(request).includes("SUM_UP");

function greyPng(width: number, height: number, rowOf: (size: number) => Buffer = Buffer.alloc) {
  const word = (value: number) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const chunk = (type: string, data: Buffer) => {
    const body = Buffer.concat([Buffer.from(type), data]);
    return [word(data.length), body, word(crc32(body))];
  };
  const rows = Array.from({ length: height }, () => [Buffer.alloc(1), rowOf(width)]).flat();
  return Buffer.concat([
    Buffer.from("89504e470d0a1a0a", "hex"),
    ...chunk("IHDR", Buffer.concat([word(width), word(height), Buffer.from([8, 0, 0, 0, 0])])),
    ...chunk("IDAT", deflateSync(Buffer.concat(rows))),
    ...chunk("IEND", Buffer.alloc(0)),
  ]);
}

test.each([
  ["a web page named .png", Buffer.from("<html>gone</html>")],
  ["a half-written PNG", greyPng(64, 64, randomBytes).subarray(0, 200)],
  ["a PNG 9,000 pixels high", greyPng(100, 9000)],
])("view_image of %s leaves a history that providers accept", async (_, bytes) => {
  const { client, model, site } = await openScenario();
  writeFiles(site.cwd, { "shot.png": bytes });
  const threadId = await client.start();
  await perform(client, model, threadId, call("view_image", { path: "shot.png" }));
  expect((await client.turn(threadId, "never mind")).status).toBe("completed");
});

test("one oversized tool result does not wipe the conversation before it", async () => {
  const { client, model } = await openScenario({ top: SUMMARISING });
  const overflow = httpError(400, { code: "context_length_exceeded", message: "too long" });
  // The default window, at four characters a token. A summary repeats each fact that it is shown.
  model.script = (request, res) => {
    const json = JSON.stringify(request.input);
    if (json.length > 272_000 * 4) return overflow(request, res);
    if (asksForSummary(request)) return [say(`Summary: ${json.match(/FACT\d+/g)}`)];
    return json.includes("function_call") || lastUserText(request) !== "query"
      ? [say(`FACT${model.requests.length}`)]
      : [call("query", {})];
  };
  client.onRequest = () => ({ success: true, contentItems: [{ type: "inputText", text: "row,1\n".repeat(250_000) }] });
  const threadId = await client.start({ dynamicTools: [dynamicTool("query")] });
  for (let turn = 1; turn <= 20; turn++) await client.turn(threadId, `question ${turn}`);
  for (const text of ["query", "next"]) expect((await client.turn(threadId, text)).status).toBe("completed");
  expect(holds(model.requests.at(-1), "FACT20")).toBe(true);
});

test("compaction that cannot get under the limit is not repeated after every step", async () => {
  // The scripted model reports 120 tokens for every reply, so this limit can never be met.
  const { client, model } = await openScenario({ top: `${SUMMARISING}\nmodel_auto_compact_token_limit = 100` });
  let steps = 0;
  model.script = (request) => [
    asksForSummary(request) || ++steps > 25 ? say("done") : call("update_plan", { plan: [] }),
  ];
  expect((await client.turn(await client.start())).status).toBe("completed");
  expect(steps).toBe(26);
  expect(client.items("contextCompaction").length).toBeLessThanOrEqual(10);
});

test("another thread is served while an answer's check backtracks, and an interrupt ends that check", async () => {
  const { client, model } = await openScenario({ script: echo, tables: "[heddle]\nmax_workers = 1" });
  const [slow, bystander] = [await client.start(), await client.start()];
  const { opened, open } = gate();
  direct(model, bystander, [pause(opened), say("fine")]);
  direct(model, slow, say(JSON.stringify({ name: `${"a".repeat(60)}!` })));
  const waiting = await client.begin(bystander);
  const outputSchema = { type: "object", properties: { name: { type: "string", pattern: "^(a+)+$" } } };
  const turnId = await client.begin(slow, "go", { outputSchema });
  await client.waitFor("item/completed", (done) => done.turnId === turnId && done.item.type === "agentMessage");
  open();
  expect((await client.ended(waiting)).status).toBe("completed");
  await client.call("turn/interrupt", { threadId: slow, turnId });
  expect((await client.ended(turnId)).status).toBe("interrupted");
});

test("a steer that a hook blocks does not reach the model after an interrupt", async () => {
  const command = "grep -q BLOCKED && { echo no >&2; exit 2; }; true";
  const tables = `[[hooks.UserPromptSubmit]]\nhooks = [{ type = "command", command = "${command}" }]`;
  const { client, model, site } = await openScenario({ script: echo, tables });
  const [{ key, currentHash }] = (await client.call("hooks/list", { cwds: [site.cwd] })).data[0].hooks;
  appendFileSync(
    join(site.home, "config.toml"),
    `\n[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${currentHash}"\n`,
  );
  const threadId = await client.start();
  const turnId = await hold(client, threadId);
  await client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input("BLOCKED_WORDS") });
  await client.call("turn/interrupt", { threadId, turnId });
  await client.turn(threadId, "next");
  expect(["next", "BLOCKED_WORDS"].map((text) => holds(model.requests.at(-1), text))).toEqual([true, false]);
});

test("a linked skill with a byte order mark and CRLF is found", async () => {
  const { client, site } = await openScenario();
  writeFiles(site.root, {
    "dotfiles/tidy/SKILL.md": "\ufeff---\r\nname: tidy\r\ndescription: >-\r\n  Tidies\r\n  code\r\n---\r\nBody\r\n",
  });
  mkdirSync(join(site.home, "skills"));
  symlinkSync(join(site.root, "dotfiles/tidy"), join(site.home, "skills/tidy"));
  const [{ skills }] = (await client.call("skills/list", { cwds: [site.cwd] })).data;
  expect(skills).toMatchObject([{ name: "tidy", description: "Tidies code" }]);
});
