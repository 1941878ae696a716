// Threads' sandboxes beside each other, and permission profiles, through a real server.
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../src/testing/index.ts";
import { agentSite, endOf, outputsOf, shell, spawnFrom } from "../support/agents.ts";
import { processesIn } from "../support/processes.ts";
import { holds } from "../support/site.ts";
import { PNG, read, writeFiles } from "../tools/support.ts";
import { openScenario, until } from "./scenario.ts";
import { patch, perform } from "./scripts.ts";

const NEVER = { approvalPolicy: "never" };
const WRITABLE = { sandbox: "workspace-write", ...NEVER };
const run = (cmd: string) => shell(cmd, { yield_time_ms: 30_000 });
const withProfile = (keys: string) => ({ top: 'default_permissions = "p"', tables: `[permissions.p]\n${keys}` });

test("a thread keeps its temporary files and caches between commands, from other threads and from the user's", async () => {
  const { client, model, site } = await openScenario();
  writeFiles(site.root, { ".npm/kept": "mine" });
  const file = `/tmp/${basename(site.root)}`;
  const write = run(`echo in-tmp > ${file}; mkdir -p $npm_config_cache; echo in-cache > $npm_config_cache/kept`);
  const look = () => run(`cat ${file} $npm_config_cache/kept`);
  const [, own] = await perform(client, model, await client.start(WRITABLE), write, look());
  const [other] = await perform(client, model, await client.start(WRITABLE), look());
  expect([own, other]).toEqual([
    expect.stringContaining("in-tmp\nin-cache"),
    expect.not.stringMatching(/in-(tmp|cache)/),
  ]);
  expect([existsSync(file), read(site.root, ".npm/kept")]).toEqual([false, "mine"]);
});

test("a command that forks without end is ended, and its neighbour completes", async () => {
  const { client, model } = await openScenario({ tables: "[heddle.sandbox]\nmax_processes = 30" });
  // It stops by itself at 256 processes, should the sandbox fail to end it.
  const bomb = run("perl -e 'fork for 1..8; sleep 25'");
  const [greedy, neighbour] = [await client.start(WRITABLE), await client.start(WRITABLE)];
  const [started] = await perform(
    client,
    model,
    neighbour,
    shell("until [ -e go ]; do sleep 0.05; done; echo completed", { yield_time_ms: 0 }),
  );
  expect((await perform(client, model, greedy, bomb, run("touch go")))[0]).toMatch(/was ended.*30 processes/);
  const session_id = Number(/session ID (\d+)/.exec(started)![1]);
  expect(
    (await perform(client, model, neighbour, call("write_stdin", { session_id, yield_time_ms: 30_000 })))[0],
  ).toMatch(/code 0[\s\S]*completed/);
});

test.each(["thread/archive", "kill -9"])(
  "no process, mount, folder or descriptor of a sandbox outlives %s",
  async (how) => {
    const { client, model, site } = await openScenario();
    const threadId = await client.start(WRITABLE);
    await perform(
      client,
      model,
      threadId,
      run("touch /tmp/x; setsid sleep 600 > /dev/null 2>&1 &"),
      shell("sleep 600", { tty: true, yield_time_ms: 0 }),
    );
    const holders = () =>
      readdirSync("/proc").filter((pid) => {
        try {
          return /^\d/.test(pid) && readFileSync(`/proc/${pid}/mountinfo`, "utf8").includes(site.root);
        } catch {
          return false;
        }
      });
    const [init] = holders().filter((pid) => read(`/proc/${pid}/cmdline`).startsWith("heddle-init"));
    const parentOf = (pid) => /^PPid:\s+(\d+)/m.exec(read(`/proc/${pid}/status`))![1];
    const launcher = parentOf(parentOf(init));
    await (how === "kill -9" ? client.kill() : client.call("thread/archive", { threadId }));
    await until(() => holders().length === 0 && readdirSync(join(site.home, "tmp")).length === 0);
    expect(processesIn(site.cwd).filter((line) => line.includes("sleep"))).toEqual([]);
    if (how === "kill -9") return;
    const descriptors = () => readdirSync(`/proc/${launcher}/fd`).length;
    const once = descriptors();
    const next = await client.start(WRITABLE);
    await perform(client, model, next, run("true"), shell("true", { tty: true }));
    await client.call("thread/archive", { threadId: next });
    await until(() => descriptors() <= once);
  },
);

test("a profile's denied paths and globs, and its read-only paths, hold for commands, patches and images, and after a restart", async () => {
  const rules = '{ ".env" = "deny", "**/*.pem" = "deny", private = "deny", docs = "read", "docs/drafts" = "write" }';
  const { client, model, site, restart } = await openScenario(
    withProfile(`extends = ":workspace"\nfilesystem.":workspace_roots" = ${rules}`),
  );
  writeFiles(site.cwd, {
    ".env": "PRIVATE",
    "a/.b/key.pem": "PRIVATE",
    "private/a.png": PNG,
    "docs/a": "old\n",
    "docs/drafts/a": "",
  });
  const threadId = await client.start(NEVER);
  const outputs = await perform(
    client,
    model,
    threadId,
    run("mv .env e; mv a c; ln .env h; grep -rs PRIVATE .; echo new > docs/a; echo new > docs/drafts/a"),
    patch("*** Update File: docs/a", "-old", "+new"),
    patch("*** Add File: new.pem", "+x"),
    call("view_image", { path: "private/a.png" }),
  );
  expect(outputs.slice(1).join()).toMatch(/Refused[\s\S]*hides[\s\S]*hides/);
  expect([read(site.cwd, "docs/a"), read(site.cwd, "docs/drafts/a")]).toEqual(["old\n", "new\n"]);
  writeFiles(site.cwd, { "later.pem": "PRIVATE" });
  outputs.push(...(await perform(client, model, threadId, run("grep -rs PRIVATE ."))));
  const next = await restart();
  await next.call("thread/resume", { threadId, sandbox: "read-only" });
  outputs.push(...(await perform(next, model, threadId, run("grep -rs PRIVATE ."))));
  expect(outputs.join()).not.toContain("PRIVATE");
  expect(holds(model.requests[0], "Denied: ")).toBe(true);
});

test("a profile that starts from nothing shows only what it lists", async () => {
  const { client, model, site } = await openScenario(
    withProfile('filesystem = { ":minimal" = "read", ":workspace_roots" = { src = "read", out = "write" } }'),
  );
  writeFiles(site.cwd, { "src/a": "SOURCE", "out/a": "", other: "PRIVATE" });
  const [output] = await perform(
    client,
    model,
    await client.start(NEVER),
    run("cat other; touch src/b; cp src/a out/b"),
  );
  expect([output.includes("PRIVATE"), existsSync(join(site.cwd, "src/b")), read(site.cwd, "out/b")]).toEqual([
    false,
    false,
    "SOURCE",
  ]);
});

test("a patch that misses in a hidden file tells the model nothing of it", async () => {
  const { client, model, site } = await openScenario();
  writeFiles(site.root, { notes: "one\n" });
  const steps = ["../notes", "../absent"].map((path) => patch(`*** Update File: ${path}`, "-two", "+x"));
  const [first, second] = await perform(
    client,
    model,
    await client.start({ ...WRITABLE, approvalPolicy: "on-request" }),
    ...steps,
  );
  expect([first, second]).toEqual([expect.stringContaining("sandbox hides"), first]);
});

test("a user's linked skill is in view, and a project's link shows nothing outside the project", async () => {
  const skill = (body: string) => `---\ndescription: d\n---\n${body}`;
  const { client, model } = await openScenario({
    prepare({ root, home, cwd }) {
      writeFiles(root, {
        "mine/SKILL.md": skill("MY_SKILL"),
        "theirs/SKILL.md": skill("PRIVATE"),
        "home/skills/x": "",
        "work/.agents/skills/x": "",
      });
      symlinkSync(join(root, "mine"), join(home, "skills/mine"));
      symlinkSync(join(root, "theirs"), join(cwd, ".agents/skills/theirs"));
    },
  });
  const threadId = await client.start(WRITABLE);
  const [output] = await perform(
    client,
    model,
    threadId,
    run("cat ../home/skills/mine/SKILL.md .agents/skills/theirs/SKILL.md"),
  );
  await client.turn(threadId, "$theirs");
  expect([output.includes("MY_SKILL"), holds(model.requests.at(-1), "PRIVATE")]).toEqual([true, false]);
});

test("a child and its own child keep their parent's rules, and their restrictions", async () => {
  const attempt = () => run("grep -rs PRIVATE . ..; touch lib/x free");
  const site = await agentSite(
    { "/root/a": [attempt(), run("perl -e 'fork for 1..6; sleep 25'")], "/root/a/b": [attempt()] },
    withProfile('extends = ":workspace"\nfilesystem.":workspace_roots"."app/.env" = "deny"'),
  );
  writeFiles(site.cwd, { "app/.env": "PRIVATE", "app/keys/a.key": "PRIVATE", "app/lib/a": "" });
  const client = await site.launch();
  const restrict = { deny: ["**/*.key"], read_only: ["lib", "../../home"], max_processes: 20 };
  const child = await spawnFrom(client, await client.start(NEVER), "a", { cwd: "app", restrict });
  await endOf(client, child);
  await endOf(client, await spawnFrom(client, child, "b", { restrict: { max_processes: 5000 } }));
  const outputs = ["/root/a", "/root/a/b"].flatMap((path) => outputsOf(site.asked(path).at(-1))).join();
  expect(outputs).toMatch(/limit of 20 processes/);
  expect(outputs).not.toContain("PRIVATE");
  expect(["lib/x", "free"].map((path) => existsSync(join(site.cwd, "app", path)))).toEqual([false, true]);
  await expect(spawnFrom(client, child, "c", { cwd: "lib" })).rejects.toThrow(/cannot write/);
});
