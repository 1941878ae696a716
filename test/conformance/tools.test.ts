// Tools: commands, patches, approvals, the sandbox, dynamic tools, MCP servers, skills and hooks.
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../src/testing/index.ts";
import { shell } from "../support/agents.ts";
import { holds } from "../support/site.ts";
import { read } from "../tools/support.ts";
import { openScenario, refused } from "./scenario.ts";
import { direct, escalated, mcpTable, patch, patchText, perform, toolNames } from "./scripts.ts";

const READ_ONLY = { sandbox: "read-only", approvalPolicy: "never" };
const WORKSPACE = { sandbox: "workspace-write", approvalPolicy: "never" };
const ASKING = { sandbox: "read-only", approvalPolicy: "on-request" };
const ASK_COMMAND = "item/commandExecution/requestApproval";

test("exec_command reports output and exit code to both the model and the client", async () => {
  const { client, model, site } = await openScenario();
  mkdirSync(join(site.cwd, "sub"));
  const outputs = await perform(
    client,
    model,
    await client.start(READ_ONLY),
    shell("sleep 0.6; pwd", { workdir: "sub" }),
    shell("echo oops >&2; exit 3"),
  );
  expect(toolNames(model.requests[0])).toContain("exec_command");
  expect(outputs[0]).toMatch(/code 0\b.*work\/sub\n/s);
  expect(outputs[1]).toMatch(/code 3\b.*oops\n/s);
  const [good, bad] = client.items("commandExecution");
  expect([good.status, good.exitCode, good.cwd]).toEqual(["completed", 0, join(site.cwd, "sub")]);
  expect([bad.status, bad.exitCode]).toEqual(["failed", 3]);
  expect(bad.command).toMatch(/exit 3/);
  expect(bad.aggregatedOutput).toMatch(/oops\n/);
  expect(
    client
      .seen("item/commandExecution/outputDelta")
      .filter(({ itemId }) => itemId === good.id)
      .map(({ delta }) => delta)
      .join(""),
  ).toMatch(/work\/sub\n/);
});

test("a command that outlasts yield_time_ms becomes a session that write_stdin can feed in a later turn", async () => {
  const { client, model } = await openScenario();
  const threadId = await client.start(READ_ONLY);
  const [started] = await perform(
    client,
    model,
    threadId,
    shell("read line; echo got-$line", { tty: true, yield_time_ms: 300 }),
  );
  const session_id = Number(/session ID (\d+)/.exec(started)[1]);
  const [finished] = await perform(
    client,
    model,
    threadId,
    call("write_stdin", { session_id, chars: "hey\n", yield_time_ms: 5000 }),
  );
  expect(finished).toMatch(/code 0\b.*got-hey/s);
  expect((await client.waitFor("item/completed", ({ item }) => item.type === "commandExecution")).item.exitCode).toBe(
    0,
  );
});

test("commands called in one reply run side by side, and their outputs keep the order of the calls", async () => {
  const { client, model } = await openScenario();
  const steps = [
    shell("for i in $(seq 100); do [ -e flag ] && echo waited && break; sleep 0.05; done", { yield_time_ms: 8000 }),
    shell("touch flag"),
  ];
  const [waited] = await perform(client, model, await client.start(WORKSPACE), steps);
  expect(waited).toMatch(/code 0\b.*waited/s);
  expect(
    model.requests[1].input.filter(({ type }) => type === "function_call_output").map(({ call_id }) => call_id),
  ).toEqual(steps.map(({ item }) => item.call_id));
});

test("long output reaches the model with its middle cut out", async () => {
  const { client, model } = await openScenario();
  const [output] = await perform(
    client,
    model,
    await client.start(READ_ONLY),
    shell("printf 'HEAD_%s\\n' MARK; seq 100000; printf 'TAIL_%s\\n' MARK"),
  );
  expect(output).toMatch(/HEAD_MARK.*truncated.*TAIL_MARK/s);
  expect(output.length).toBeLessThan(60_000);
});

test("an unknown tool, bad arguments or a dead session are answered to the model and the turn goes on", async () => {
  const { client, model } = await openScenario();
  const outputs = await perform(
    client,
    model,
    await client.start(READ_ONLY),
    call("no_such_tool", {}),
    call("exec_command", {}),
    call("write_stdin", { session_id: 424242 }),
  );
  expect(outputs).toEqual(["no_such_tool", "cmd", "424242"].map((cause) => expect.stringContaining(cause)));
});

test("read-only stops every write, workspace-write those outside the workspace, and danger-full-access none", async () => {
  const { client, model, site } = await openScenario();
  const expected = {
    "read-only": [false, false],
    "workspace-write": [true, false],
    "danger-full-access": [true, true],
  };
  for (const [sandbox, written] of Object.entries(expected)) {
    const [output] = await perform(
      client,
      model,
      await client.start({ sandbox, approvalPolicy: "never" }),
      shell(`touch ${sandbox} ../${sandbox}; cat /etc/passwd`),
    );
    expect([existsSync(join(site.cwd, sandbox)), existsSync(join(site.root, sandbox))], sandbox).toEqual(written);
    expect(output).toMatch(/^root:/m);
  }
});

test("a sandboxed command has no network until network_access grants it", async () => {
  const { client, model } = await openScenario();
  const server = createServer((socket) => socket.on("error", () => {}).end("PONG\n")).unref();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const dial = async (params) =>
    (
      await perform(
        client,
        model,
        await client.start(params),
        shell(`cat < /dev/tcp/127.0.0.1/${server.address().port}`),
      )
    )[0];
  expect(await dial(READ_ONLY)).not.toMatch(/PONG/);
  expect(await dial(WORKSPACE)).not.toMatch(/PONG/);
  expect(await dial({ ...WORKSPACE, config: { "sandbox_workspace_write.network_access": true } })).toMatch(/PONG/);
  server.close();
});

test("an escalated command waits for approval and then runs outside the sandbox", async () => {
  const { client, model, site } = await openScenario();
  let ranEarly;
  client.onRequest = () => {
    ranEarly = existsSync(join(site.cwd, "made"));
    return { decision: "accept" };
  };
  const threadId = await client.start(ASKING);
  await perform(client, model, threadId, shell("echo unasked"), escalated("touch made"));
  expect([ranEarly, existsSync(join(site.cwd, "made"))]).toEqual([false, true]);

  expect(client.seen(ASK_COMMAND)).toHaveLength(1);
  const { id, params } = client.log.find(({ method }) => method === ASK_COMMAND);
  expect([params.threadId, params.cwd, params.reason]).toEqual([threadId, site.cwd, "needs to write"]);
  expect(params.command).toMatch(/touch made/);
  const related = client.log.filter(
    (message) =>
      message.params?.item?.id === params.itemId || message.method === ASK_COMMAND || message.params?.requestId === id,
  );
  expect(related.map(({ method }) => method)).toEqual([
    "item/started",
    ASK_COMMAND,
    "serverRequest/resolved",
    "item/completed",
  ]);
  expect(
    client.seen("thread/status/changed").some(({ status }) => status.activeFlags?.includes("waitingOnApproval")),
  ).toBe(true);
});

test("decline skips the command and goes on, cancel skips it and interrupts the turn", async () => {
  const { client, model, site } = await openScenario();
  const threadId = await client.start(ASKING);
  for (const [decision, status] of [
    ["decline", "completed"],
    ["cancel", "interrupted"],
  ]) {
    client.onRequest = () => ({ decision });
    direct(model, threadId, escalated("touch made"));
    expect((await client.turn(threadId, "go")).status).toBe(status);
  }
  expect(client.items("commandExecution")[0].status).toBe("declined");
  expect(readdirSync(site.cwd)).toEqual([]);
});

test("acceptForSession covers the same command in the same thread only", async () => {
  const { client, model, site } = await openScenario();
  client.onRequest = () => ({ decision: "acceptForSession" });
  const [first, second] = [await client.start(ASKING), await client.start(ASKING)];
  await perform(
    client,
    model,
    first,
    escalated("echo a >> log"),
    escalated("echo a >> log"),
    escalated("echo b >> log"),
  );
  await perform(client, model, second, escalated("echo a >> log"));
  expect(client.seen(ASK_COMMAND).map(({ threadId }) => threadId)).toEqual([first, first, second]);
  expect(read(site.cwd, "log")).toBe("a\na\nb\na\n");
});

test("the policy never refuses escalation unasked, and untrusted asks even for a plain command", async () => {
  const { client, model, site } = await openScenario();
  client.onRequest = () => ({ decision: "decline" });
  await perform(client, model, await client.start(READ_ONLY), escalated("touch made"));
  expect(client.seen(ASK_COMMAND)).toHaveLength(0);
  await perform(
    client,
    model,
    await client.start({ sandbox: "workspace-write", approvalPolicy: "untrusted" }),
    shell("touch made"),
  );
  expect(client.seen(ASK_COMMAND)).toHaveLength(1);
  expect(readdirSync(site.cwd)).toEqual([]);
});

test("apply_patch adds, updates, moves and deletes files, and a patch that does not fit changes nothing", async () => {
  const { client, model, site } = await openScenario();
  writeFileSync(join(site.cwd, "old.txt"), "one\ntwo\n");
  writeFileSync(join(site.cwd, "gone.txt"), "bye\n");
  const [, misfit] = await perform(
    client,
    model,
    await client.start(WORKSPACE),
    patch(
      "*** Add File: deep/new.txt",
      "+fresh",
      "*** Update File: old.txt",
      "*** Move to: moved.txt",
      "@@",
      " one",
      "-two",
      "+2",
      "*** Delete File: gone.txt",
    ),
    patch("*** Add File: stray.txt", "+stray", "*** Update File: moved.txt", "@@", "-absent", "+x"),
  );
  expect(model.requests[0].tools.find(({ name }) => name === "apply_patch").type).toBe("custom");
  expect(readdirSync(site.cwd).sort()).toEqual(["deep", "moved.txt"]);
  expect([read(site.cwd, "deep/new.txt"), read(site.cwd, "moved.txt")]).toEqual(["fresh\n", "one\n2\n"]);
  expect(misfit).toMatch(/moved\.txt/);
  const [item] = client.items("fileChange");
  expect(item.status).toBe("completed");
  expect(Object.fromEntries(item.changes.map(({ kind, path }) => [kind.type, path]))).toEqual({
    add: join(site.cwd, "deep/new.txt"),
    update: join(site.cwd, "old.txt"),
    delete: join(site.cwd, "gone.txt"),
  });
  expect(client.seen("turn/diff/updated").at(-1).diff).toMatch(/^\+fresh$/m);
});

test("a patch outside the workspace is applied only once approved, also when sent as a shell command", async () => {
  const { client, model, site } = await openScenario();
  const threadId = await client.start({ sandbox: "workspace-write", approvalPolicy: "on-request" });
  for (const decision of ["decline", "accept"]) {
    client.onRequest = () => ({ decision });
    await perform(
      client,
      model,
      threadId,
      shell(`apply_patch <<'EOF'\n${patchText("*** Add File: ../outside.txt", "+text")}EOF`),
    );
    expect(existsSync(join(site.root, "outside.txt"))).toBe(decision === "accept");
  }
  const items = client.items("fileChange");
  expect(items.map(({ status }) => status)).toEqual(["declined", "completed"]);
  expect(client.seen("item/fileChange/requestApproval").map(({ itemId }) => itemId)).toEqual(items.map(({ id }) => id));
});

test("a dynamic tool is run by the client through item/tool/call, and its failure is survived", async () => {
  const { client, model } = await openScenario();
  const tool = {
    type: "function",
    name: "lookup",
    description: "Looks up.",
    inputSchema: { type: "object", properties: { key: { type: "string" } } },
  };
  const threadId = await client.start({
    dynamicTools: [tool, { type: "namespace", name: "crm", description: "A group.", tools: [tool] }],
  });
  client.onRequest = async (_, { namespace }) =>
    namespace
      ? Promise.reject(new Error("down"))
      : { success: true, contentItems: [{ type: "inputText", text: "FOUND" }] };
  const [found, failed] = await perform(
    client,
    model,
    threadId,
    call("lookup", { key: "a" }),
    call("lookup", { key: "b" }, "crm"),
  );
  for (const name of ["lookup", "crm.lookup"]) expect(toolNames(model.requests[0]), name).toContain(name);
  expect(client.seen("item/tool/call").map((p) => [p.threadId, p.namespace, p.tool, p.arguments])).toEqual([
    [threadId, null, "lookup", { key: "a" }],
    [threadId, "crm", "lookup", { key: "b" }],
  ]);
  expect(found).toBe("FOUND");
  expect(failed).toBeTruthy();
  expect(client.items("dynamicToolCall").map(({ status, success }) => [status, success])).toEqual([
    ["completed", true],
    ["failed", false],
  ]);
});

test("MCP tools are offered in the namespace mcp__<server>, and errors and timeouts fail only the call", async () => {
  const { client, model } = await openScenario({
    tables: mcpTable(
      "my-fixture",
      'required = true\nenv = { FIXTURE_TAG = "tagged" }\ntool_timeout_sec = 1\ndisabled_tools = ["exit"]',
    ),
  });
  const mcp = (tool, args = {}) => call(tool, args, "mcp__my_fixture");
  const [echoed, failed] = await perform(
    client,
    model,
    await client.start(),
    mcp("echo", { text: "hi" }),
    mcp("fail"),
    mcp("hang"),
  );
  expect(
    toolNames(model.requests[0])
      .filter((name) => name?.startsWith("mcp__"))
      .sort(),
  ).toEqual(["echo", "fail", "hang"].map((tool) => `mcp__my_fixture.${tool}`));
  expect(echoed).toMatch(/echo=hi tag=tagged/);
  expect(failed).toMatch(/fixture failure/);
  const items = client.items("mcpToolCall");
  expect(items.map(({ server, tool, status }) => `${server} ${tool} ${status}`)).toEqual([
    "my-fixture echo completed",
    "my-fixture fail failed",
    "my-fixture hang failed",
  ]);
  expect(items[0].result.content[0].text).toMatch(/echo=hi/);
  expect(items[2].error.message).toBeTruthy();
});

test("a broken MCP server is only reported, unless it is required", async () => {
  const { client } = await openScenario({ tables: '[mcp_servers.broken_one]\ncommand = "false"' });
  expect((await client.turn(await client.start(), "hi")).status).toBe("completed");
  await client.waitFor(
    "mcpServer/startupStatus/updated",
    ({ name, status }) => name === "broken_one" && status === "failed",
  );
  await refused(client.start({ config: { "mcp_servers.broken_one.required": true } }), /broken_one/, -32603);
});

test("config/mcpServer/reload brings a new server to a thread that is already loaded", async () => {
  const { client, model, site } = await openScenario();
  const threadId = await client.start();
  await client.turn(threadId, "one");
  appendFileSync(join(site.home, "config.toml"), mcpTable("late", "required = true"));
  await client.call("config/mcpServer/reload", null);
  await client.turn(threadId, "two");
  await client.waitFor("mcpServer/startupStatus/updated", ({ name, status }) => name === "late" && status === "ready");
  expect((await perform(client, model, threadId, call("echo", { text: "hi" }, "mcp__late")))[0]).toMatch(/echo=hi/);
});

function writeSkill(site) {
  mkdirSync(join(site.home, "skills/brew"), { recursive: true });
  writeFileSync(
    join(site.home, "skills/brew/SKILL.md"),
    "---\nname: brew\ndescription: SKILL_SUMMARY\n---\nSKILL_BODY\n",
  );
}

test("a skill is listed to the client and named to the model, and its body is sent only when asked for", async () => {
  const { client, model, site } = await openScenario({ prepare: writeSkill });
  const { name, path, description } = (await client.call("skills/list", { cwds: [site.cwd] })).data[0].skills.find(
    (skill) => skill.name === "brew",
  );
  expect(description).toBe("SKILL_SUMMARY");
  const threadId = await client.start();
  await client.turn(threadId, "hi");
  expect([holds(model.requests[0], "brew"), holds(model.requests[0], "SKILL_BODY")]).toEqual([true, false]);
  await client.turn(threadId, "", {
    input: [
      { type: "text", text: "use it" },
      { type: "skill", name, path },
    ],
  });
  expect(holds(model.requests[1], "SKILL_BODY")).toBe(true);
});

const HOOK =
  '[[hooks.PreToolUse]]\nmatcher = "Bash"\n[[hooks.PreToolUse.hooks]]\ntype = "command"\ncommand = "cat > hook.json; echo HOOK_SAYS_NO >&2; exit 2"';

test("a PreToolUse hook runs only once trusted, and its exit code 2 blocks the command", async () => {
  const { client, model, site } = await openScenario({ tables: HOOK });
  await perform(client, model, await client.start(WORKSPACE), shell("touch before"));
  const [hook] = (await client.call("hooks/list", { cwds: [site.cwd] })).data[0].hooks;
  expect(hook.trustStatus).toBe("untrusted");
  appendFileSync(
    join(site.home, "config.toml"),
    `\n[hooks.state.${JSON.stringify(hook.key)}]\ntrusted_hash = "${hook.currentHash}"\n`,
  );

  const [output] = await perform(client, model, await client.start(WORKSPACE), shell("touch after"));
  expect(output).toMatch(/HOOK_SAYS_NO/);
  expect(readdirSync(site.cwd).sort()).toEqual(["before", "hook.json"]);
  const told = JSON.parse(read(site.cwd, "hook.json"));
  expect([told.hook_event_name, told.tool_name, told.tool_input.command]).toEqual([
    "PreToolUse",
    "Bash",
    "touch after",
  ]);
  expect(client.seen("hook/completed").map(({ run }) => [run.eventName, run.status])).toEqual([
    ["preToolUse", "blocked"],
  ]);
});
