import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { serveDashboard } from "../../src/dashboard/dashboard.ts";
import { APPROVAL_METHODS } from "../../src/protocol/inspection.ts";
import { pause, raw, say } from "../../src/testing/index.ts";
import { agentSite, collab, reachStates, shell, spawn } from "../support/agents.ts";
import { barriers } from "../support/barriers.ts";
import { forever, gate, makeSite } from "../support/site.ts";
import { announced, eventually, shareBrowser } from "./support.ts";

const visit = shareBrowser();

/** A server process on stdio, as an editor would start it, with its dashboard. */
async function serve(site, env = {}) {
  const client = site.spawnServer({ args: ["--dashboard"], env });
  const url = await announced(client.process.stderr);
  await client.initialize({ experimentalApi: true, optOutRequestMethods: APPROVAL_METHODS });
  return { client, url, open: (threadId: string) => visit(`${url}#/agents/${threadId}`) };
}

const addFile = (name: string, line: string) =>
  raw({
    type: "custom_tool_call",
    call_id: "patch",
    name: "apply_patch",
    input: `*** Begin Patch\n*** Add File: ${name}\n+${line}\n*** End Patch`,
  });

test("a thread is started, followed through its states, scrubbed back and forked", async () => {
  const reply = gate();
  const site = await makeSite({ script: () => [say("Thinking ", "aloud."), pause(reply.opened), say("Finished.")] });
  const page = await visit((await serve(site)).url);
  await page.getByText("No thread is loaded.").waitFor();
  await page.button("New thread").click();
  await page.lit("Idle");

  await page.say("Hello");
  await page.lit("Sampling");
  await page.region("Conversation").getByText("Thinking aloud.").waitFor();
  await page.getByText("waiting on model scripted").waitFor();
  const litArrows = () =>
    page.locator(".arrow[data-lit=true]").evaluateAll((all) => all.map((each) => each.getAttribute("data-arrow")));
  expect(await litArrows()).toContain("Registered.Running.Choosing>Registered.Running.Sampling");

  reply.open();
  await page.lit("Idle");
  expect(await page.steps()).toEqual([
    "Configuring",
    "Creating",
    "AwaitingFirstEvent",
    "Idle",
    "Preparing",
    "Sampling",
    "Idle",
  ]);

  await page.getByRole("slider").press("Home");
  await page.lit("Configuring");
  await page.keyboard.press("ArrowRight");
  await page.lit("Creating");
  expect(await litArrows()).toEqual(["Configuring>Creating"]);
  await page.button("Live").click();
  await page.lit("Idle");

  await page.getByLabel("Machine", { exact: true }).selectOption("Thread");
  await page.lit("Live.InUse");
  expect((await page.steps()).slice(0, 3)).toEqual(["Creating", "Publishing", "Committing"]);

  const original = page.url();
  await page.button("Fork").click();
  await eventually(() => page.url()).not.toBe(original);
  await page.region("Conversation").getByText("Finished.").waitFor();
  await eventually(() => page.getByRole("treeitem").count()).toBe(2);
});

test("a subagent's command waits for the page's approval, and a declined change is not made", async () => {
  const site = await agentSite({
    "/root": [spawn("worker"), collab("wait_agent", { timeout_ms: 600_000 })],
    "/root/worker": [
      shell("echo $((6 * 7)) | tee made.txt", { sandbox_permissions: "require_escalated", justification: "To write." }),
      addFile("refused.txt", "a new line"),
    ],
  });
  const { client, url } = await serve(site);
  const threadId = await client.start({ approvalPolicy: "on-request", sandbox: "read-only" });
  await client.begin(threadId);
  await reachStates(client, threadId, { "/root/worker": "AwaitingApproval" });

  const page = await visit(url);
  const waiting = page.region("Waiting longest").getByRole("row").filter({ hasText: "/root/worker" });
  await waiting.getByText(/approval of/).waitFor();
  await waiting.getByRole("link").click();
  await page.lit("AwaitingApproval");
  await page.region("Approval").getByText("To write.").waitFor();
  expect(existsSync(join(site.cwd, "made.txt"))).toBe(false);

  await page.button("Approve").click();
  await page.region("Conversation").getByText("42", { exact: true }).waitFor();
  expect(readFileSync(join(site.cwd, "made.txt"), "utf8")).toBe("42\n");

  await page.region("Approval").getByText("+a new line").waitFor();
  await page.button("Decline").click();
  await page.lit("Idle");
  expect(existsSync(join(site.cwd, "refused.txt"))).toBe(false);
});

test("approvals that a killed server left are answered on the first page, and a double click answers only one", async () => {
  const escalated = (cmd: string) =>
    shell(cmd, { sandbox_permissions: "require_escalated", justification: "To write." });
  const site = await agentSite({ "/root": [[escalated("touch one"), escalated("touch two")]] });
  const killed = await site.launch();
  killed.onRequest = () => forever;
  await killed.begin(await killed.start({ approvalPolicy: "on-request", sandbox: "read-only" }));
  await killed.waitFor(
    "item/commandExecution/requestApproval",
    () => killed.seen("item/commandExecution/requestApproval").length === 2,
  );
  await killed.kill();

  const { client, url } = await serve(site);
  const page = await visit(url);
  const request = (text: string) => page.region("Approvals").locator(".approval").filter({ hasText: text });
  await request("touch one").getByRole("button", { name: "Approve" }).dblclick();
  const open = async () => (await client.call("heddle/pending/list")).data.map(({ action }) => action);
  await eventually(open).toEqual([expect.stringContaining("touch two")]);
  await request("touch two").getByRole("button", { name: "Decline" }).click();
  await eventually(open).toEqual([]);
});

test("the keyboard finds an agent, whose subtree alone is interrupted and then given another task", async () => {
  const wait = collab("wait_agent", { timeout_ms: 600_000 });
  const site = await agentSite({
    "/root": [[spawn("team"), spawn("other")], wait],
    "/root/team": [spawn("member"), wait],
    "/root/team/member": [pause(forever), say("Back at work.")],
    "/root/other": [pause(forever)],
  });
  const { client, url } = await serve(site);
  const threadId = await client.start();
  await client.begin(threadId);
  await reachStates(client, threadId, { "/root/team": "AwaitingAgents", "/root/team/member": "Sampling" });

  const page = await visit(url);
  await page.region("Workers").waitFor();
  await page.keyboard.press("/");
  await page.locator("[type=search]:focus").pressSequentially("member");
  await eventually(() => page.getByRole("treeitem").count()).toBe(3);
  await page.keyboard.press("ArrowDown");
  await page.getByRole("treeitem", { selected: true }).waitFor();
  await page.keyboard.press("ArrowDown");
  await page.getByRole("heading", { name: "/root/team" }).waitFor();
  await page.button("Interrupt").click();
  await page.agent("member").getByText("Idle").waitFor();
  await reachStates(client, threadId, { "/root": "AwaitingAgents", "/root/team": "Idle", "/root/other": "Sampling" });

  await page.agent("member").click();
  await page.getByText("The turn was interrupted.").waitFor();
  await page.getByRole("heading", { name: "/root/team/member" }).waitFor();
  await page.say("Carry on.");
  await page.getByText("Back at work.").waitFor();
});

test("a page reads a stored thread without loading it, outlasts a lost connection, and continues a cut turn", async () => {
  const site = await agentSite({ "/root": [pause(forever), say("Carried on.")] });
  const first = await site.launch();
  const threadId = await first.start();
  await first.begin(threadId, "A long job");
  await eventually(() => site.model.requests.length).toBe(1);
  await first.kill();

  const { server } = site.embed();
  const before = await serveDashboard(server);
  const page = await visit(`${before.url}#/agents/${threadId}`);
  await page.region("Conversation").getByText("A long job").waitFor();
  expect(server.services.threads.list()).toEqual([]);

  await before.close();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  const { port, searchParams } = new URL(before.url);
  const after = await serveDashboard(server, { port: Number(port), token: searchParams.get("token")! });
  onTestFinished(after.close);
  await page.getByText("Connected", { exact: true }).waitFor();
  await page.button("Continue").click();
  await page.getByText("Carried on.").waitFor();
});

test("a failed start leads from the fleet to its timeline", async () => {
  const site = await makeSite();
  const worker = barriers(site.home);
  const threads = site.embed({ workerFiles: worker.workerFiles });
  void worker.hold("create").then(({ release }) => release("throw"));
  await expect(threads.start()).rejects.toThrow("create broke");

  const dashboard = await serveDashboard(threads.server);
  onTestFinished(dashboard.close);
  const page = await visit(dashboard.url);
  await page.region("Failed sessions").getByRole("link").click();
  await page.lit("Failed");
  await page.getByText(/Failed to start.*create broke/).waitFor();
  expect(await page.steps()).toEqual(["Configuring", "Creating", "Failed"]);
});

test("hostile text is shown as text, nothing is loaded from elsewhere, and no key reaches the page", async () => {
  const KEY = "sk-test-0123456789abcdef";
  const hostile = (from: string) => `<img id=injected src=x onerror="document.title='${from}'"><b>${from}</b>`;
  const refuse = (request, res) =>
    void res.writeHead(400).end(JSON.stringify({ error: { message: hostile(request.headers.authorization) } }));
  const site = await agentSite(
    {
      "/root": [
        [say(hostile("model")), shell("cat <<'END'; env\n<script id=injected>output</script>\nEND")],
        addFile("a.html", hostile("diff")),
        refuse,
      ],
    },
    { provider: 'env_key = "MODEL_KEY"' },
  );
  const { client, url, open } = await serve(site, { MODEL_KEY: KEY });
  const threadId = await client.start({ approvalPolicy: "never", sandbox: "danger-full-access" });
  await client.call("thread/name/set", { threadId, name: hostile("name") });
  const page = await open(threadId);
  await page.say(hostile("user"));

  const conversation = page.region("Conversation");
  await conversation.getByText("The turn failed").waitFor();
  const text = await conversation.textContent();
  for (const from of ["user", "model", "diff"]) expect(text).toContain(hostile(from));
  expect(text).toMatch(/<script id=injected>output<\/script>\n.*PATH=/s);
  await page.agent(hostile("name")).waitFor();
  expect([await page.locator("#injected, b").count(), await page.title()]).toEqual([0, "Heddle"]);

  expect(site.model.requests[0].headers.authorization).toContain(KEY);
  expect(page.received.join()).toMatch(/\[redacted\]/);
  expect(page.received.join()).not.toContain(KEY);
  expect([...new Set(page.requested.map((each) => new URL(each).origin))]).toEqual([new URL(url).origin]);
});

test("without the token there is no page", async () => {
  const { url } = await serve(await makeSite());
  for (const address of [url.split("?")[0]!, `${url}x`]) {
    const page = await visit(address);
    expect([page.status, await page.textContent("body")]).toEqual([401, expect.stringMatching(/token is missing/)]);
  }
});

test("the theme follows the system until one is chosen, and that choice is kept", async () => {
  const page = await visit((await serve(await makeSite())).url);
  const ground = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  const light = await ground();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await ground()).not.toBe(light);
  await page.button("Switch theme").click();
  await page.reload();
  expect(await ground()).toBe(light);
});

test("an ephemeral thread, which has no stored history, is followed from when it is opened", async () => {
  const { client, open } = await serve(await makeSite());
  const threadId = await client.start({ ephemeral: true });
  const page = await open(threadId);
  await page.getByText("An ephemeral thread is shown from now on.").waitFor();
  await client.turn(threadId, "unsaved");
  await page.region("Conversation").getByText("re:unsaved").waitFor();
  expect(await page.button("Fork").isDisabled()).toBe(true);
});
