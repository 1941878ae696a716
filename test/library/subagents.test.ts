import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import * as z from "zod";
import { agent, type Run, tool } from "../../src/index.ts";
import { call, pause, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { pathOf, shell, spawn as spawnByModel } from "../support/agents.ts";
import { forever, gate, holds } from "../support/site.ts";
import { eventsOf, instructionsOf, localSite, relay, remoteSite, taskOf } from "./support.ts";

const simpleTool = (run) => tool({ description: "", input: z.object({}), run: (_, context) => run(context) });
const leadWith = (run) => agent({ instructions: "lead", tools: { work: simpleTool(run) } });
const child = agent({ instructions: "child" });

/** The lead calls its tool and relays the result. Every other agent plays `others`. */
const leadAnd = (others) => (request) =>
  instructionsOf(request) === "lead" ? relay(request, call("work", {})) : others(request);

test.each([localSite, remoteSite])("children have their own instructions, tools and output (%#)", async (openSite) => {
  const { heddle, model } = await openSite({
    script: leadAnd((request) => {
      const [looked] = trailingOutputs(request);
      return [looked ? say(`{"value":["${taskOf(request)}","${looked.output}"]}`) : call("look", {})];
    }),
  });
  const look = simpleTool(({ threadId }) => threadId);
  const scout = agent({ instructions: "scout", tools: { look }, output: z.array(z.string()) });
  const tasks = Array.from({ length: 40 }, (_, index) => `task${index}`);
  let children: Run<string[]>[] = [];
  const lead = leadWith(({ spawn }) => {
    children = tasks.map((task) => spawn(scout, task));
    return Promise.all(children.map((run) => run.result()));
  });
  const run = heddle.start(lead, "go");
  const events = await eventsOf(run);

  const ids = await Promise.all(children.map(async (each) => (await each.thread()).id));
  expect(JSON.parse(await run.result())).toEqual(tasks.map((task, index) => [task, ids[index]]));
  for (const method of ["turn/started", "turn/completed"]) {
    expect(events.filter((event) => event.method === method)).toHaveLength(tasks.length + 1);
  }
  expect(new Set((await eventsOf(children[7]!)).map(({ params }) => params.threadId))).toEqual(new Set([ids[7]]));
  const asked = model.requests.find((request) => instructionsOf(request) === "scout")!;
  expect(asked.tools.map(({ name }) => name).filter((name) => /work|look/.test(name))).toEqual(["look"]);
  expect(JSON.stringify(asked.input)).not.toMatch(/"(lead|go)"/);
  expect(holds(model.requests.at(-1), "FINAL_ANSWER")).toBe(false);
});

test("a child with no tools or schema gets neither of its parent's", async () => {
  const { heddle, model } = await localSite({
    script: (request) =>
      instructionsOf(request) === "child" ? [say('{"ok":true}')] : relay(request, call("work", {})),
  });
  const work = simpleTool(({ spawn }) => spawn(child, "t").result());
  const lead = agent({ instructions: "lead", tools: { work }, output: z.object({ ok: z.boolean() }) });
  expect(await heddle.start(lead, "go").result()).toEqual({ ok: true });
  expect(model.requests[1]!.text).toBeUndefined();
  expect(model.requests[1]!.tools.map(({ name }) => name)).not.toContain("work");
});

test("a model's own subagent has its calls answered after the run has ended, and then the tree is let go", async () => {
  const [runEnded, answered] = [gate(), gate<string>()];
  const { heddle } = await localSite({
    top: "thread_unload_delay_secs = 0",
    script(request) {
      if (pathOf(request) === "/root") return relay(request, spawnByModel("helper"));
      const [output] = trailingOutputs(request);
      if (output) answered.open(String(output.output));
      return output ? [say("done")] : [pause(runEnded.opened), call("work", {})];
    },
  });
  const loaded = async () => (await heddle.request("thread/loaded/list", {})).data;
  await heddle
    .start(
      leadWith(() => "the lead's tool"),
      "go",
    )
    .result();
  await new Promise(setImmediate);
  expect(await loaded()).toHaveLength(2);
  runEnded.open();
  expect(await answered.opened).toBe("the lead's tool");
  await expect.poll(loaded, { timeout: 30_000 }).toEqual([]);
});

test("a child can be steered and followed up, also after its parent's run", async () => {
  const steered = gate();
  const { heddle, model } = await localSite({
    script: leadAnd((request) => [pause(steered.opened), say(`re:${taskOf(request)}`)]),
  });
  let first!: Run<string>;
  const lead = leadWith(async ({ spawn }) => {
    first = spawn(child, "a", { name: "scout" });
    await first.steer("b");
    steered.open();
    return [await first.result(), await first.followUp("c").result()];
  });
  expect(await heddle.start(lead, "go").result()).toBe('["re:b","re:c"]');
  await new Promise(setImmediate);
  expect(await first.followUp("d").result()).toBe("re:d");
  expect(textsOf(model.requests.at(-1)!, "assistant").slice(-2)).toEqual(["re:b", "re:c"]);
  await expect(first.steer("late")).rejects.toThrow(/no active turn/);
  const { id, rootId, path } = await first.thread();
  expect(path).toMatch(/^\/root\/scout_/);
  await expect(heddle.resume(child, id, "e").result()).rejects.toThrow(/is a subagent/);
  await expect(heddle.request("heddle/agent/followup", { threadId: rootId, message: "f" })).rejects.toThrow(
    /no subagent/,
  );
});

test("an interrupt stops the subtree, aborts its tools, and lets them spawn no more", async () => {
  const [streaming, outcomes] = [gate(), gate<unknown[]>()];
  const { heddle } = await localSite({
    script: leadAnd(() => {
      streaming.open();
      return [pause(forever)];
    }),
  });
  const lead = leadWith(async ({ spawn, signal }) => {
    const early = await spawn(child, "a")
      .result()
      .catch(({ code }) => code);
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
    outcomes.open([
      early,
      await spawn(child, "b")
        .result()
        .catch(({ code }) => code),
    ]);
  });
  const run = heddle.start(lead, "go");
  await streaming.opened;
  await run.interrupt();
  await expect(run.result()).rejects.toMatchObject({ code: "turn_interrupted" });
  expect(await outcomes.opened).toEqual(["turn_interrupted", "turn_interrupted"]);
  expect((await heddle.request("heddle/tree/read", { threadId: (await run.thread()).id })).agents).toHaveLength(2);
});

test("a refused spawn is that run's error", async () => {
  const { heddle } = await localSite({ script: leadAnd(() => [say("ok")]), tables: "[heddle.agents]\nmax_total = 1" });
  const lead = leadWith(({ spawn }) =>
    Promise.all(
      ["a", "b"].map((task) =>
        spawn(child, task)
          .result()
          .catch(({ code }) => code),
      ),
    ),
  );
  expect(await heddle.start(lead, "go").result()).toBe('["ok","limit_reached"]');
});

test("a child's approval goes to its parent's callback, and its worktree's branch holds its work", async () => {
  const { heddle, cwd } = await localSite({
    script: leadAnd((request) => relay(request, shell("echo new > made.txt"))),
  });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd, encoding: "utf8" });
  git("init", "-q");
  git("commit", "-q", "--allow-empty", "-m", "first");
  const lead = agent({
    instructions: "lead",
    sandbox: "workspace-write",
    tools: {
      work: simpleTool(async ({ spawn }) => {
        const run = spawn(child, "t", { workspace: "worktree" });
        await run.result();
        return (await run.thread()).branch;
      }),
    },
  });
  const branch = await heddle.start(lead, "go", { approvalPolicy: "untrusted", approve: () => "accept" }).result();
  expect(git("show", `${branch}:made.txt`)).toBe("new\n");
});

test("after a restart the lead carries on, and the children of its lost tool call wait to be asked for", async () => {
  const streaming = gate();
  const { heddle, open } = await localSite({
    script: leadAnd(() => {
      streaming.open();
      return [pause(forever)];
    }),
  });
  const lead = leadWith(({ spawn }) => spawn(child, "a").result());
  const cut = heddle.start(lead, "go");
  await streaming.opened;
  await heddle.close();
  const [later, { id: threadId }] = [await open(), await cut.thread()];
  await later.resume(lead, threadId).result();
  const { agents } = await later.request("heddle/tree/read", { threadId });
  expect(agents.map(({ state }) => state)).toEqual(["Registered.Idle", "NotLoaded"]);
});
