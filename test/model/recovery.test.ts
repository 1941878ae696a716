// A request that a provider refuses, or finds too long, must not end the thread or cost it its memory.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { call, raw, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { dataUrl, PIXEL, picture } from "../support/images.ts";
import { holds, lastUserText, makeSite } from "../support/site.ts";
import { events, httpError, inTurn } from "./harness.ts";

const QUERY = { type: "function", name: "query", description: "", inputSchema: { type: "object" } };
const withImage = (url = dataUrl(PIXEL)) => ({ input: [...input("look"), { type: "image", url }] });
const warningsOf = (client) =>
  client
    .seen("warning")
    .map(({ message }) => message)
    .join("\n");
const imagesIn = (request) =>
  [...JSON.stringify(request.input).matchAll(/;base64,([\w+/=]+)/g)].map(([, data]) => Buffer.from(data!, "base64"));

/** Calls the client's tool once when it is told to, and otherwise answers. */
const querying = (request) => [
  lastUserText(request) === "query" && !trailingOutputs(request).length ? call("query", {}) : say("ok"),
];

async function threadOn(options, toolOutput = "result", params = {}) {
  const site = await makeSite({ script: querying, ...options });
  const client = await site.launch();
  client.onRequest = () => ({ success: true, contentItems: [{ type: "inputText", text: toolOutput }] });
  const threadId = await client.start({ dynamicTools: [QUERY], ...params });
  const turn = async (text?: string, more?: object) => {
    const { status, error } = await client.turn(threadId, text, more);
    return error?.message ?? status;
  };
  return { site, client, threadId, turn, last: () => site.model.requests.at(-1)! };
}

/** Refuses each request that holds `marker`. */
const refusing =
  (marker: string, error: (request) => object, status = 400) =>
  (request, res) =>
    JSON.stringify(request).includes(marker) ? httpError(status, error(request))(request, res) : querying(request);

describe("an image", () => {
  test.each([
    ["a web page", async () => Buffer.from("<html>gone</html>")],
    ["half a PNG", async () => (await picture(64, 64, { noise: true }).png().toBuffer()).subarray(0, 2000)],
    ["half a JPEG", async () => (await picture(256, 256, { noise: true }).jpeg().toBuffer()).subarray(0, 9000)],
    ["an SVG", async () => Buffer.from('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')],
  ])("that is %s becomes a note, from a user and from a tool", async (_, make) => {
    const { site, turn, last } = await threadOn({});
    writeFileSync(join(site.cwd, "shot.png"), await make());
    site.model.script = inTurn(() => [call("view_image", { path: "shot.png" })], querying);
    expect(await turn("", withImage(dataUrl(await make())))).toBe("completed");
    expect(imagesIn(last())).toEqual([]);
    expect(JSON.stringify(last().input).match(/PNG, JPEG, GIF or WebP/g)).toHaveLength(2);
  });

  test("that is too large is scaled down, one of the wrong type is renamed, and a fit one is kept", async () => {
    const { turn, last } = await threadOn({});
    const noise = sharp(randomBytes(1900 * 1900 * 3), { raw: { width: 1900, height: 1900, channels: 3 } });
    const files = [
      await picture(90, 9000).png().toBuffer(),
      await noise.png().toBuffer(),
      await picture(5, 5).jpeg().toBuffer(),
      PIXEL,
    ];
    expect(await turn("", { input: files.map((bytes) => ({ type: "image", url: dataUrl(bytes) })) })).toBe("completed");
    const sent = imagesIn(last());
    expect(await Promise.all(sent.map((bytes) => sharp(bytes).metadata()))).toMatchObject([
      { format: "png", width: 20, height: 2000 },
      { format: "jpeg", width: 1900 },
      { format: "jpeg" },
      { format: "png" },
    ]);
    expect(sent.slice(2)).toEqual(files.slice(2));
  });

  test("is kept from a model that reads only text, and is there again for one that sees", async () => {
    const { turn, last } = await threadOn({ tables: "[heddle.models.blind]\nimages = false" });
    expect(await turn("", { ...withImage(), model: "blind" })).toBe("completed");
    expect(imagesIn(last())).toEqual([]);
    await turn("again", { model: "scripted" });
    expect(imagesIn(last())).toEqual([PIXEL]);
  });
});

describe("what a provider refuses", () => {
  test.each(["responses", "chat", "anthropic"])(
    "an image is set aside within the turn and for good, over %s",
    async (wire) => {
      const script = refusing("iVBOR", () => ({ message: "image input is not supported" }), 500);
      const { site, client, threadId, turn } = await threadOn({ script, provider: `wire_api = "${wire}"` });
      await turn("EARLIER");
      expect(await turn("", withImage())).toBe("completed");
      expect(warningsOf(client)).toMatch(/without an image.*not supported/);
      await client.kill();

      const next = await site.launch();
      await next.call("thread/resume", { threadId });
      await next.turn(threadId, "later");
      expect(site.model.requests).toHaveLength(4);
      expect(JSON.stringify(site.model.requests[3]!.input)).toMatch(/EARLIER.*image was set aside.*later/);
      expect(
        textsOf(site.model.requests[3]!, "user").filter((text) => text.includes("<environment_context>")),
      ).toHaveLength(1);
    },
  );

  test("an item that the provider names is set aside, however old, and the others stay", async () => {
    const { site, turn, last } = await threadOn({}, "POISON");
    await turn("query");
    await turn("KEPT");
    site.model.script = refusing("POISON", (request) => ({
      message: "bad",
      param: `input[${request.input.findIndex(({ output }) => output === "POISON")}].output`,
    }));
    expect(await turn("next")).toBe("completed");
    expect(JSON.stringify(last().input)).toMatch(/query.*set aside.*KEPT.*next/);
  });

  test("reasoning that another provider made is dropped", async () => {
    const { site, turn, last } = await threadOn({
      script: () => [raw({ type: "reasoning", summary: [], encrypted_content: "FOREIGN" }), say("KEPT")],
    });
    await turn();
    site.model.script = refusing("FOREIGN", () => ({
      code: "invalid_encrypted_content",
      message: "It could not be verified.",
    }));
    expect(await turn()).toBe("completed");
    expect(holds(last(), "KEPT")).toBe(true);
  });

  test.each([
    ["a tool's output", "query"],
    ["a user's message", "POISON"],
  ])(
    "%s that is refused with no hint fails its turn, and the next goes on without it, after a restart too",
    async (_, text) => {
      const { site, client, threadId, turn, last } = await threadOn(
        { script: refusing("POISON", () => ({ message: "No." })) },
        "POISON",
      );
      await turn("KEPT");
      expect(await turn(text)).toMatch(/400: No/);
      await client.kill();
      const next = await site.launch();
      await next.call("thread/resume", { threadId });
      expect((await next.turn(threadId, "NEXT")).status).toBe("completed");
      expect(JSON.stringify(last().input)).toMatch(/KEPT.*set aside.*NEXT/);
    },
  );

  test("a refusal with another cause costs the history nothing", async () => {
    const { site, turn, last } = await threadOn({}, "RESULT");
    await turn("query");
    site.model.script = httpError(400, { message: "No such model." });
    for (const text of ["ONE", "TWO"])
      expect(await turn("", { input: [...input(text), ...withImage().input] })).toMatch(/No such model/);
    site.model.script = querying;
    await turn();
    expect(JSON.stringify(last().input)).toMatch(/RESULT.*ONE.*TWO/);
    expect(imagesIn(last())).toHaveLength(2);
  });

  test("an effort is left out from then on, with a warning", async () => {
    const script = refusing('"effort"', () => ({ message: '"scripted" does not support thinking' }));
    const { site, client, turn } = await threadOn({ script, top: 'model_reasoning_effort = "high"' });
    expect([await turn(), await turn()]).toEqual(["completed", "completed"]);
    expect(site.model.requests).toHaveLength(3);
    expect(warningsOf(client)).toMatch(/without the effort/);
  });
});

describe("a history is always one that providers take", () => {
  test("calls that share an id, in one reply or in two, each get their own id and output", async () => {
    const same = (word: string) =>
      raw({ ...call("exec_command", { cmd: `echo ${word}`, login: false }).item, call_id: "call_0" });
    const script = inTurn(
      () => [same("a"), same("b")],
      () => [same("c")],
      querying,
    );
    const { client, turn, last } = await threadOn({ script }, "", { sandbox: "danger-full-access" });
    expect(await turn()).toBe("completed");
    expect(last().input.flatMap(({ output }) => (output ? String(output).trim().at(-1) : []))).toEqual(["a", "b", "c"]);
    expect(new Set(client.items("commandExecution").map(({ id }) => id)).size).toBe(3);
  });

  test("a Claude reply that fails its schema runs none of its calls", async () => {
    const use = (id: string) => [
      { type: "content_block_start", content_block: { type: "tool_use", id, name: "query" } },
      { type: "content_block_stop" },
    ];
    const discarded = events(
      ...use("a"),
      ...use("b"),
      { type: "message_delta", delta: { stop_reason: "schema_enforcement_failed" } },
      { type: "message_stop" },
    );
    const { client, turn } = await threadOn({
      script: inTurn(discarded, querying),
      provider: 'wire_api = "anthropic"',
    });
    expect(await turn()).toBe("completed");
    expect(client.seen("item/tool/call")).toEqual([]);
  });

  test("a forked child is not told that its own spawn was aborted", async () => {
    const spawn = call("spawn_agent", { task_name: "a", message: "task", fork_turns: "all" }, "agents");
    const { site, client, turn } = await threadOn({ script: inTurn(() => [spawn], querying, querying) });
    await turn("BACKGROUND");
    await client.waitFor("item/completed", ({ item }) => item.kind === "completed");
    const child = site.model.requests.find(({ headers }) => headers["x-codex-parent-thread-id"]);
    expect(JSON.stringify(child!.input)).toMatch(/BACKGROUND.*spawned you made this call/);
    expect(JSON.stringify(child!.input)).not.toMatch(/aborted/);
  });
});

describe("an overflow", () => {
  const isSummary = (request) => lastUserText(request) === "SUM_UP";
  const factsIn = (request) => [...new Set(JSON.stringify(request.input).match(/FACT\d+/g))];
  /** A model with a window of `maxChars`, whose summary repeats each fact that it is shown. */
  const windowed =
    (maxChars: number, script: any = querying) =>
    (request, res) => {
      if (JSON.stringify(request.input).length > maxChars)
        return httpError(400, { code: "context_length_exceeded", message: "Too long." })(request, res);
      return isSummary(request) ? [say(`Summary: ${factsIn(request).join(" ")}`)] : script(request);
    };
  const top = 'compact_prompt = "SUM_UP"';

  test("any tool's output is cut to tool_output_token_limit", async () => {
    const { turn, last } = await threadOn({ top: "tool_output_token_limit = 1000" }, `START${"😀".repeat(50_000)}END`);
    await turn("query");
    const { output } = trailingOutputs(last())[0]!;
    expect(output).toMatch(/^START.*\n\[… \d+ characters truncated …\]\n.*END$/);
    expect(output.length).toBeLessThan(4600);
  });

  test("what has been added since the last count brings the compaction on before the provider has to refuse", async () => {
    const { site, turn } = await threadOn(
      { script: windowed(1e6), top: `${top}\nmodel_auto_compact_token_limit = 5000` },
      "x".repeat(30_000),
    );
    expect(await turn("query")).toBe("completed");
    expect(site.model.requests.map(isSummary)).toEqual([false, true, false]);
  });

  test("that one output causes cuts that output, and nothing else", async () => {
    const { client, turn, last } = await threadOn({ script: windowed(20_000), top }, `START${"x".repeat(39_000)}END`);
    await turn("FACT1");
    expect(await turn("query")).toBe("completed");
    expect(JSON.stringify(last().input)).toMatch(/FACT1.*START.*truncated.*END/);
    expect(client.items("contextCompaction")).toEqual([]);
  });

  test("of a history several times the window is summarised in pieces, and no fact is lost, after a restart too", async () => {
    let facts = 0;
    const { site, client, threadId, turn, last } = await threadOn({
      script: () => [say(`FACT${facts++} ${"x".repeat(4000)}`)],
      top,
    });
    for (let count = 0; count < 20; count++) await turn();
    site.model.script = windowed(20_000);
    expect(await turn("NEWEST")).toBe("completed");
    const before = last().input;
    expect(factsIn(last())).toHaveLength(20);
    expect(holds(last(), "NEWEST")).toBe(true);
    await client.kill();
    const next = await site.launch();
    await next.call("thread/resume", { threadId });
    await next.turn(threadId);
    expect(last().input.slice(0, before.length)).toEqual(before);
  });

  test("that no compaction cures fails the turn, and the history is kept", async () => {
    const { site, client, threadId, turn, last } = await threadOn({ script: () => [say("FACT1")], top });
    await turn();
    site.model.script = windowed(0);
    expect((await client.turn(threadId)).error.codexErrorInfo).toBe("contextWindowExceeded");
    expect(site.model.requests.length).toBeLessThan(6);
    site.model.script = querying;
    await turn();
    expect(textsOf(last(), "assistant")).toEqual(["FACT1"]);
  });

  test("a compaction that gains nothing is not repeated in that turn, and the user is told", async () => {
    let steps = 0;
    const script = windowed(1e6, () => [steps++ < 10 ? call("query", {}) : say("done")]);
    const { client, turn } = await threadOn({ script, top: `${top}\nmodel_auto_compact_token_limit = 100` });
    expect(await turn()).toBe("completed");
    expect(client.items("contextCompaction")).toHaveLength(1);
    expect(warningsOf(client)).toMatch(/model_auto_compact_token_limit/);
  });

  test("a model that calls a tool in place of a summary is asked again without tools", async () => {
    const script = (request) =>
      !isSummary(request)
        ? [say("ok")]
        : request.tools.length
          ? [say("Let me look."), call("query", {})]
          : [say("THE_SUMMARY")];
    const { client, turn, last } = await threadOn({ script, top: `${top}\nmodel_auto_compact_token_limit = 110` });
    await turn();
    await turn();
    expect([holds(last(), "THE_SUMMARY"), holds(last(), "Let me look"), client.seen("item/tool/call")]).toEqual([
      true,
      false,
      [],
    ]);
  });
});
