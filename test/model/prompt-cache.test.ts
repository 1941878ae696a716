// Providers charge a tenth for the part of a request that begins as an earlier one did.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { call, raw, say } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { dataUrl, PIXEL } from "../support/images.ts";
import { forever, gate, lastUserText, makeSite } from "../support/site.ts";
import { httpError } from "./harness.ts";

const MODELS = [
  ["responses", "gpt-6.3-astra"],
  ["responses", "deepseek-v4-pro"],
  ["chat", "anthropic/claude-sonnet-5.6"],
  ["chat", "gemini-3.1-pro-preview"],
  ["chat", "deepseek-v4-pro"],
  ["anthropic", "claude-sonnet-5-6"],
  ["anthropic", "claude-sonnet-4-6"],
];
/** Where a model takes no update of its effort, a change of effort is one of the reasons that the docs name. */
const UPDATES_EFFORT = ["gpt-6.3-astra", "claude-sonnet-5-6"];

const thought = () =>
  raw({ type: "reasoning", summary: [{ type: "summary_text", text: "hm" }], encrypted_content: "gAAAAA" });
const plan = () => call("update_plan", { plan: [] });

/** A request as the sequence that a provider caches: its settings, and then each block. Cache marks are no part of that. */
function prefixOf(request): string[] {
  const { tools, system, reasoning, reasoning_effort, thinking, output_config, text, prompt_cache_key, tool_choice } =
    request;
  const blocks = (request.messages ?? request.input).flatMap(({ content, ...message }) =>
    typeof content === "string" && message.role === "user"
      ? content.split("\n\n").map((text) => [message, text])
      : (Array.isArray(content) && content.length ? content : [content]).flatMap((part) =>
          message.role === "user" && part.text
            ? part.text.split("\n\n").map((text) => [message, text])
            : [[message, part?.text ?? part]],
        ),
  );
  const settings = {
    tools,
    system,
    reasoning,
    reasoning_effort,
    thinking,
    output_config,
    text,
    prompt_cache_key,
    tool_choice,
  };
  return [settings, ...blocks].map((block) =>
    JSON.stringify(block, (key, value) => (key === "cache_control" ? undefined : value)),
  );
}

const Action = fc.constantFrom(
  "say",
  "think",
  "calls",
  "image",
  "cut",
  "retried",
  "interrupt",
  "steer",
  "effort",
  "cwd",
  "inject",
  "reload",
  "compact",
);

test.each(MODELS)(
  "over %s, each request to %s extends the one before it, unless that asked for a summary",
  async (wire, model) => {
    const top = `compact_prompt = "SUM_UP"`;
    // With no memory for histories, each thread's is read back from the store whenever another has run.
    const site = await makeSite({ top, provider: `wire_api = "${wire}"`, tables: "[heddle]\nhistory_memory_mb = 0" });
    writeFileSync(join(site.cwd, "AGENTS.md"), "Be careful.");
    const client = await site.launch();
    const other = await client.start();
    let replies: any[] = [];
    site.model.script = (request, res) => {
      const reply = replies.shift() ?? [say("ok")];
      return typeof reply === "function" ? reply(request, res) : reply;
    };

    async function act(threadId: string, action: string, serial: number) {
      const turn = async (params = {}) =>
        expect((await client.turn(threadId, `turn ${serial}`, params)).error).toBeNull();
      const [asked, release] = [gate(), gate()];
      const held = (until: Promise<unknown>) => async () => {
        asked.open();
        await until;
        return [say("late")];
      };
      const cut = (_, res) => [
        thought(),
        say("half"),
        {
          get until() {
            return new Promise(() => res.write("\n", () => res.destroy()));
          },
        },
      ];
      replies =
        {
          think: [[thought(), say("so")]],
          calls: [[thought(), say("on it"), plan(), plan()], [plan()]],
          cut: [cut],
          retried: [httpError(500, {})],
          interrupt: [held(forever)],
          steer: [held(release.opened)],
        }[action] ?? [];
      if (action === "image") await turn({ input: [...input("look"), { type: "image", url: dataUrl(PIXEL) }] });
      else if (action === "effort")
        await turn(UPDATES_EFFORT.includes(model) ? { effort: ["low", "high", "ultra"][serial % 3] } : {});
      else if (action === "cwd") await turn({ cwd: [site.root, site.cwd][serial % 2] });
      else if (action === "reload") await client.turn(other);
      else if (action === "inject")
        await client.call("thread/inject_items", {
          threadId,
          items: [{ type: "message", role: "user", content: [{ type: "input_text", text: "note" }] }],
        });
      else if (action === "compact") {
        const turns = client.seen("turn/completed").length;
        await client.call("thread/compact/start", { threadId });
        await client.waitFor("turn/completed", () => client.seen("turn/completed").length > turns);
      } else if (action === "interrupt" || action === "steer") {
        const turnId = await client.begin(threadId);
        await asked.opened;
        if (action === "interrupt") await client.call("turn/interrupt", { threadId, turnId });
        else await client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input("also") });
        release.open();
        await client.ended(turnId);
      } else await turn();
    }

    const property = fc.asyncProperty(fc.array(Action, { minLength: 8, maxLength: 12 }), async (actions) => {
      const threadId = await client.start({ model });
      for (const [serial, action] of ["say", ...actions, "say"].entries()) await act(threadId, action, serial);
      const requests = site.requestsOf(threadId);
      for (const [index, request] of requests.slice(1).entries()) {
        if (lastUserText(requests[index]).endsWith("SUM_UP")) continue;
        const before = prefixOf(requests[index]);
        expect(prefixOf(request).slice(0, before.length)).toEqual(before);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 5, endOnFailure: true });
  },
);

test.each([
  ["responses", "gpt-6.3-astra", /Be careful\.","prompt_cache_breakpoint"/],
  ["anthropic", "claude-sonnet-5-6", /Be careful\.","cache_control"/],
])("over %s, siblings share their tools and context, and the shared part is marked", async (wire, model, marked) => {
  const site = await makeSite({ provider: `wire_api = "${wire}"` });
  writeFileSync(join(site.cwd, "AGENTS.md"), "Be careful.");
  const client = await site.launch();
  const root = await client.start({ model });
  await client.turn(root);
  for (const task_name of ["a", "b"]) {
    const { threadId } = await client.call("heddle/agent/spawn", {
      threadId: root,
      task_name,
      message: "task",
      fork_turns: "none",
    });
    await client.waitFor("turn/completed", (done) => done.threadId === threadId);
  }
  const [parent, a, b] = site.model.requests.map(
    (request) => prefixOf(request).join().split("</environment_context>")[0],
  );
  expect([a, b]).toEqual([parent, parent]);
  for (const request of site.model.requests) expect(JSON.stringify(request)).toMatch(marked);
});
