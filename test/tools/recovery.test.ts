// What a heavy or interrupted use of the tools leaves behind, through a real server.
import * as fs from "node:fs";
import { join } from "node:path";
import { setImmediate as tick } from "node:timers/promises";
import { expect, test } from "vitest";
import { recoverTransaction } from "../../src/environment/local/files/transaction.ts";
import { pause, say } from "../../src/testing/index.ts";
import { agentSite, outputsOf } from "../support/agents.ts";
import { gate, holds, lastUserText, makeSite } from "../support/site.ts";
import { patch } from "./rig.ts";
import { dies, read, scratchFolder, writeFiles } from "./support.ts";

const WRITABLE = { sandbox: "workspace-write", approvalPolicy: "never" };
const patching = (lines: string[]) => ({ item: { ...patch(lines.join("\n")), call_id: "patch" } });

function launchersOf(pid: number): number[] {
  const children = fs
    .readdirSync(`/proc/${pid}/task`)
    .flatMap((task) => read(`/proc/${pid}/task/${task}/children`).split(" "));
  return children.filter((child) => child && read(`/proc/${child}/cmdline`).includes("launcher")).map(Number);
}

test.each([
  ["the server", "new\n"],
  ["the server and its launcher", "old\n"],
])("a patch cut by kill -9 of %s is whole or absent, and leaves no file behind", async (who, outcome) => {
  const names = Array.from({ length: 3000 }, (_, index) => `f${index}`);
  const site = await agentSite({
    "/root": [patching(names.flatMap((name) => [`*** Update File: ${name}`, "-old", "+new"]))],
  });
  writeFiles(site.cwd, Object.fromEntries(names.map((name) => [name, "old\n"])));
  const client = await site.launch();
  const threadId = await client.start(WRITABLE);
  await client.call("turn/start", { threadId, input: [{ type: "text", text: "go" }] });
  while (!fs.existsSync(join(site.home, "tmp"))) await tick();
  const [launcher] = launchersOf(client.process.pid!);
  // The launcher runs in short slices, so that it is caught between its first file and its last.
  const first = join(site.cwd, "f0");
  for (;;) {
    process.kill(launcher!, "SIGSTOP");
    if (fs.existsSync(first) && read(first) === "new\n") break;
    process.kill(launcher!, "SIGCONT");
    await tick();
  }
  await client.kill();
  process.kill(launcher!, who === "the server" ? "SIGCONT" : "SIGKILL");
  await dies(launcher!);
  if (who !== "the server") {
    expect(fs.readdirSync(site.cwd).join()).toContain(".heddle-");
    await (await site.launch()).start();
  }
  expect(fs.readdirSync(site.cwd).length).toBe(names.length);
  expect(new Set(names.map((name) => read(site.cwd, name)))).toEqual(new Set([outcome]));
  expect(fs.readdirSync(join(site.home, "tmp"))).toEqual([]);
});

test("undoing an interrupted patch keeps what the user has edited since", () => {
  const folder = scratchFolder();
  const [path, draft, backup, journal] = ["a", "draft", "backup", "j.patch"].map((name) => join(folder, name));
  const files = [{ path, draft, backup, existed: true, digest: "of the patch's text" }];
  writeFiles(folder, { a: "edited", backup: "old", "j.patch": JSON.stringify({ folders: [], files }) });
  expect(recoverTransaction(journal!)).toEqual([]);
  expect([read(folder, "a"), fs.readdirSync(folder)]).toEqual(["edited", ["a", "j.patch"]]);
});

test("a hunk that misses in a 31 MB file is reported, and spares the other threads of its worker", async () => {
  const { opened, open } = gate();
  const miss = patching(["*** Update File: d.csv", "-17,nope,ok", "+17,1,ok"]);
  const site = await makeSite({
    tables: "[heddle]\nworkers = 1\nmax_workers = 1\nworker_timeout_ms = 3000",
    script: (request) =>
      lastUserText(request) === "wait" ? [pause(opened), say("fine")] : [outputsOf(request).length ? say("ok") : miss],
  });
  writeFiles(site.cwd, {
    "d.csv": Array.from({ length: 2e6 }, (_, row) => `${row},${(row * 7919) % 100_003},ok\n`).join(""),
  });
  const client = await site.launch();
  const bystander = client.turn(await client.start(), "wait");
  const threadId = await client.start(WRITABLE);
  await client.turn(threadId, "patch");
  open();
  expect((await bystander).status).toBe("completed");
  expect(outputsOf(site.requestsOf(threadId).at(-1))).toEqual([expect.stringMatching(/not found:\n17,nope,ok/)]);
});

test.each(["brew/SKILL.md", "brew"])(
  "a skill whose %s is swapped for a link sends nothing of the link's target",
  async (swapped) => {
    const site = await makeSite();
    const skills = join(site.cwd, ".agents/skills");
    writeFiles(skills, { "brew/SKILL.md": "---\ndescription: d\n---\nSKILL_BODY" });
    writeFiles(site.cwd, { "private/brew/SKILL.md": "PRIVATE_TEXT" });
    const client = await site.launch();
    const threadId = await client.start();
    await client.turn(threadId, "$brew");
    expect(holds(site.model.requests.at(-1), "SKILL_BODY")).toBe(true);
    fs.rmSync(join(skills, swapped), { recursive: true });
    fs.symlinkSync(join(site.cwd, "private", swapped), join(skills, swapped));
    await client.turn(threadId, "$brew");
    expect(lastUserText(site.model.requests.at(-1))).toContain("replaced by a link");
    expect(holds(site.model.requests.at(-1), "PRIVATE_TEXT")).toBe(false);
  },
);
