import { execFile, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { builtFile } from "../../src/support/built-file.ts";
import { pause } from "../../src/testing/index.ts";
import { collab, outputsOf, spawn, spawnFrom } from "../support/agents.ts";
import { forever } from "../support/site.ts";
import { filler, openRepository, put, run, WRITABLE } from "../support/workspaces.ts";

const LINES = "1\n2\n3\n4\n5\n";
const changedIn = (diff: string) => Array.from(diff.matchAll(/^diff --git .* b\/(.*)/gm), ([, path]) => path);

test("a diff holds only the child's work, and a merge leaves the user's edits, index and HEAD alone", async () => {
  const repository = await openRepository({ a: LINES, staged: "old\n" });
  const { cwd, git, read, diff, merge } = repository;
  put(cwd, { staged: "staged\n", untracked: "u\n" });
  git("add", "staged");
  const a = await repository.child(await repository.client.start(WRITABLE), "a", "sed -i s/1/one/ a; echo é > é");
  put(cwd, { a: LINES.replace("5", "five") });
  const before = [git("rev-parse", "HEAD"), fs.readFileSync(join(cwd, ".git/index"))];
  await repository.restart({ kill: true });

  expect(changedIn(await diff(a.id))).toEqual(["a", "é"]);
  expect(await merge(a.id)).toEqual([]);
  expect(["a", "é", "staged", "untracked"].map(read)).toEqual(["one\n2\n3\n4\nfive\n", "é\n", "staged\n", "u\n"]);
  expect([git("rev-parse", "HEAD"), fs.readFileSync(join(cwd, ".git/index"))]).toEqual(before);

  put(cwd, { a: LINES });
  await repository.again(a.id, "echo more > é");
  for (const _ of [1, 2]) {
    expect(await merge(a.id)).toEqual([]);
    expect(await repository.close(a.id)).toEqual({});
  }
  expect([read("a"), read("é"), repository.branches(), fs.existsSync(a.folder)]).toEqual([LINES, "more\n", [], false]);
  expect(changedIn(await diff(a.id))).toEqual(["a", "é"]);
});

test("a merge carries links, modes, binary files, renames, and files that become folders or the reverse", async () => {
  const files = { moved: LINES, "dir/deep/c": "c", "gone/g": "g", tool: "t", secret: "s" };
  const { client, cwd, child, merge, read } = await openRepository(files);
  fs.symlinkSync("sub", join(cwd, "link"));
  fs.chmodSync(join(cwd, "secret"), 0o600);
  const a = await child(
    await client.start(WRITABLE),
    "a",
    `rm -r a dir gone link; mkdir a link; echo in > a/in; echo l > link/b; echo file > dir; ln -s nowhere dangling
    chmod +x tool; printf '\\0\\377' > binary; mv moved renamed; echo new > secret`,
  );
  put(cwd, { moved: `${LINES}6\n` });
  expect(await merge(a.id)).toEqual([]);
  expect(["a/in", "link/b", "sub/b", "dir", "renamed"].map(read)).toEqual([
    "in\n",
    "l\n",
    "b\n",
    "file\n",
    `${LINES}6\n`,
  ]);
  expect(fs.readdirSync(cwd).join(" ")).toBe(".git .gitignore a binary dangling dir link renamed secret sub tool");
  expect([fs.readlinkSync(join(cwd, "dangling")), ...fs.readFileSync(join(cwd, "binary"))]).toEqual([
    "nowhere",
    0,
    255,
  ]);
  expect(["tool", "secret"].map((name) => fs.statSync(join(cwd, name)).mode & 0o707)).toEqual([0o705, 0o600]);
});

test("a conflict names its files and changes nothing, until the child has resolved it in its own workspace", async () => {
  const { client, cwd, child, again, merge, update, diff, read } = await openRepository();
  const a = await child(await client.start(WRITABLE), "a", "echo child > a; echo x > x");
  put(cwd, { a: "parent\n", "sub/b": "newer\n" });
  expect([await merge(a.id), read("a"), read("x")]).toEqual([["a"], "parent\n", null]);
  expect(await update(a.id)).toEqual(["a"]);
  expect([await merge(a.id), read("a")]).toEqual([["a"], "parent\n"]);
  expect(await again(a.id, "cat a sub/b; echo both > a")).toMatch(
    /<{7} .*workspace.*\nchild\n={7}\nparent\n>{7} .*\nnewer/,
  );
  expect(changedIn(await diff(a.id))).toEqual(["a", "x"]);
  expect([await merge(a.id), read("a"), read("x")]).toEqual([[], "both\n", "x\n"]);
});

test("an update reaches what the child may only read, runs none of its filters, and leaves its git clean", async () => {
  const { client, cwd, child, again, update } = await openRepository({
    ".agents/notes": "old\n",
    ".gitattributes": "* filter=f",
  });
  const a = await child(await client.start(WRITABLE), "a", "touch x; git config filter.f.smudge 'touch ran; cat'");
  put(cwd, { ".agents/notes": "new\n" });
  fs.rmSync(join(cwd, "sub"), { recursive: true });
  expect(await update(a.id)).toEqual([]);
  expect(await again(a.id, "cat .agents/notes; git status --short; ls")).toMatch(/:\nnew\na\nx\n$/);
});

test("a merge overwrites nothing that git was told to overlook", async () => {
  const { client, cwd, child, merge, read, git } = await openRepository();
  const root = await client.start(WRITABLE);
  const [a, b] = [
    await child(root, "a", "echo child > a"),
    await child(root, "b", "echo child > x.log; git add -f x.log; git commit -qm x"),
  ];
  const c = await child(root, "c", "echo file > folder");
  git("update-index", "--assume-unchanged", "a");
  put(cwd, { a: "mine\n", "x.log": "mine\n", "folder/y.log": "mine\n" });
  expect([await merge(a.id), await merge(b.id), await merge(c.id)]).toEqual([["a"], ["x.log"], ["folder"]]);
  expect(["a", "x.log", "folder/y.log"].map(read)).toEqual(["mine\n", "mine\n", "mine\n"]);
});

test("a merge never writes where the parent's sandbox could not", async () => {
  const { client, cwd, child, merge, read } = await openRepository();
  const inSub = await child(
    await client.start({ ...WRITABLE, cwd: join(cwd, "sub") }),
    "a",
    "echo x > b; echo x > ../a",
  );
  const config = await child(await client.start(WRITABLE), "b", "echo x > a; mkdir .codex; touch .codex/config.toml");
  await expect(merge(inSub.id)).rejects.toThrow(/changes a, which the parent's sandbox cannot write/);
  await expect(merge(config.id)).rejects.toThrow(/changes \.codex\/config\.toml/);
  expect(["a", "sub/b", ".codex/config.toml"].map(read)).toEqual(["a\n", "b\n", null]);
});

test("a grandchild merges into its parent's workspace, and closing keeps the transcript and unmerged work", async () => {
  const { client, cwd, child, merge, close, read, git, branches, leftovers, diff } = await openRepository();
  put(cwd, filler("node_modules"));
  const root = await client.start(WRITABLE);
  const a = await child(root, "a", "touch x node_modules/x");
  const inner = await child(a.id, "inner", "echo inner > x");
  expect([await merge(inner.id), read("x")]).toEqual([[], null]);
  await close(a.id);
  expect([branches(), git("show", `${a.branch}:x`), fs.existsSync(a.folder)]).toEqual([[a.branch], "inner", false]);
  expect([await client.transcript(a.id), changedIn(await diff(a.id))]).toEqual([
    expect.arrayContaining(["done"]),
    ["x"],
  ]);
  await child(root, "b", "touch node_modules/y");
  await client.call("thread/delete", { threadId: root });
  expect([branches(), leftovers()]).toEqual([[a.branch], []]);
});

test("a thread that is at work, has no workspace, or is another server's is refused", async () => {
  const { client, parts, merge, update, diff, close, child, launch } = await openRepository();
  const root = await client.start(WRITABLE);
  parts["/root/busy"] = [pause(forever)];
  const busy = await spawnFrom(client, root, "busy", { workspace: "worktree" });
  for (const act of [merge, update]) await expect(act(busy)).rejects.toThrow(/still at work/);
  for (const act of [diff, merge, close]) await expect(act(root)).rejects.toThrow(/has no workspace/);
  expect([await diff(busy), await close(busy)]).toEqual(["", {}]);
  const { id: threadId, folder } = await child(root, "a", "true");
  await expect((await launch()).call("heddle/workspace/close", { threadId })).rejects.toThrow(/active writer|another/);
  expect(fs.existsSync(folder)).toBe(true);
});

test("a parent model reviews and merges its child's work", async () => {
  const { client, parts, read, asked } = await openRepository();
  const use = (action: string) => collab("agent_workspace", { target: "a", action });
  parts["/root/a"] = [run("echo child > a")];
  parts["/root"] = [
    spawn("a", { workspace: "worktree" }),
    collab("wait_agent"),
    ...["diff", "update", "merge"].map(use),
  ];
  await client.turn(await client.start(WRITABLE));
  const clean = '{"conflicts":[]}';
  expect(outputsOf(asked("/root").at(-1)).slice(2)).toEqual([expect.stringContaining("-a\n+child"), clean, clean]);
  expect(read("a")).toBe("child\n");
});

test("a root thread with full access works in its workspace, and an ephemeral one leaves only its branch", async () => {
  const repository = await openRepository();
  const { parts, cwd, read, git, branches, leftovers } = repository;
  put(cwd, filler("node_modules"));
  parts["/root"] = [run("ls node_modules > a; git commit -qam Own")];
  const settings = { sandbox: "danger-full-access", approvalPolicy: "never", workspace: "worktree", ephemeral: true };
  const { thread, sandbox } = await repository.client.call("thread/start", settings);
  await repository.client.turn(thread.id);
  await repository.restart({ kill: true });
  await expect.poll(leftovers, { timeout: 30_000 }).toEqual([]);
  expect([sandbox.type, read("a"), git("show", `${branches()[0]}:a`)]).toEqual(["dangerFullAccess", "a\n", "filler"]);
});

test("heddle exec --worktree leaves the checkout alone until heddle workspace merge", async () => {
  const { cwd, env, parts, read, branches } = await openRepository();
  const heddle = (...args: string[]) =>
    spawnSync(process.execPath, [builtFile("heddle.cjs"), ...args], { cwd, env, encoding: "utf8" });
  parts["/root"] = [run("echo agent > a")];
  const running = promisify(execFile)(
    process.execPath,
    [builtFile("heddle.cjs"), "exec", "--worktree", "-s", "workspace-write", "go"],
    { cwd, env },
  );
  running.child.stdin?.end();
  const [, id] = /heddle workspace \S+ (\S+)/.exec((await running).stderr) as string[];
  expect([read("a"), heddle("workspace", "diff", id).stdout]).toEqual(["a\n", expect.stringContaining("+agent")]);
  put(cwd, { a: "mine\n" });
  expect(heddle("workspace", "merge", id)).toMatchObject({ status: 1, stdout: "a\n" });
  put(cwd, { a: "a\n" });
  expect(["merge", "close"].map((action) => heddle("workspace", action, id).status)).toEqual([0, 0]);
  expect([read("a"), branches()]).toEqual(["agent\n", []]);
});
