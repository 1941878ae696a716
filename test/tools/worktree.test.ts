import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { narrowSandbox as narrowConfig } from "../../src/environment/local/sandbox/narrow.ts";
import { commitWorktree, createWorktree, removeWorktree } from "../../src/environment/local/workspaces/worktree.ts";
import { FULL_ACCESS, openRig, READ_ONLY, SANDBOX_CONFIG, settingsOf, shell, WORKSPACE } from "./rig.ts";
import { openLauncher, read, scratchFolder, writeFiles } from "./support.ts";

const narrowSandbox = (settings, wanted, home) =>
  narrowConfig({ settings, runtime: { sandbox: SANDBOX_CONFIG } } as any, wanted, home);

const git = (cwd: string, ...args: string[]) =>
  execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@t", ...args], { cwd, stdio: "pipe" })
    .toString()
    .trim();

function commitAll(folder: string, files: Record<string, string>) {
  writeFiles(folder, files);
  git(folder, "init");
  git(folder, "add", "-A");
  git(folder, "commit", "-m", "files");
}

function openRepository(files: Record<string, string> = {}) {
  const root = scratchFolder("/tmp");
  const [repository, home, launcher] = [join(root, "repo"), join(root, "home"), openLauncher()];
  commitAll(repository, { a: "a\n", "sub/b": "b\n", ".gitignore": "*.log\n", ...files });
  const create = (cwd = repository, parent = null as any) =>
    createWorktree(launcher, { home, cwd, threadId: randomUUID(), agentPath: "/root/child", parent });
  return { root, repository, home, launcher, create, branches: () => git(repository, "branch", "--list", "heddle/*") };
}

test("a child's changes come back as a branch, which outlives its folder", async () => {
  const { repository, launcher, create } = openRepository({ "dir/c": "c" });
  const { worktree, cwd } = await create(join(repository, "sub"));
  expect(read(cwd, "b")).toBe("b\n");
  expect(await commitWorktree(launcher, worktree, "nothing")).toEqual({ changed: false });
  fs.rmSync(join(worktree.path, "a"));
  fs.rmSync(join(worktree.path, "dir"), { recursive: true });
  fs.symlinkSync("sub", join(worktree.path, "dir"));
  writeFiles(worktree.path, { "a/é": "new", "sub/b": "changed" });
  expect(await commitWorktree(launcher, worktree, "Work")).toEqual({ changed: true });
  writeFiles(worktree.path, { late: "" });
  await removeWorktree(launcher, worktree);
  const changes = git(
    repository,
    "-c",
    "core.quotePath=false",
    "diff",
    "--name-status",
    "--no-renames",
    "HEAD",
    worktree.branch,
  );
  expect(changes.split("\n")).toEqual(["D\ta", "A\ta/é", "A\tdir", "D\tdir/c", "A\tlate", "M\tsub/b"]);
  expect([fs.existsSync(worktree.path), git(repository, "status", "--short")]).toEqual([false, ""]);
});

test("many worktrees come and go at once, and a branch without unmerged work goes too", async () => {
  const { repository, launcher, create, branches } = openRepository();
  const worktrees = (await Promise.all(Array.from({ length: 20 }, () => create()))).map(({ worktree }) => worktree);
  writeFiles(worktrees[0].path, { merged: "" });
  await commitWorktree(launcher, worktrees[0], "Work");
  git(repository, "merge", worktrees[0].branch);
  await Promise.all(worktrees.map((worktree) => removeWorktree(launcher, worktree)));
  expect([branches(), git(repository, "worktree", "list").split("\n").length]).toEqual(["", 1]);
});

test.each(["notes.log", "sub/.git/HEAD"])("a folder that holds %s is kept", async (name) => {
  const { launcher, create } = openRepository();
  const { worktree } = await create();
  writeFiles(worktree.path, { [name]: "work" });
  await removeWorktree(launcher, worktree);
  expect(read(worktree.path, name)).toBe("work");
});

test("nothing that the repository or the child configures is run", async () => {
  const { root, repository, launcher, create } = openRepository({ ".gitattributes": "* filter=a.b\n" });
  const program = join(root, "program");
  fs.writeFileSync(program, `#!/bin/sh\ntouch ${root}/ran; cat`, { mode: 0o755 });
  commitAll(join(repository, "module"), { m: "m" });
  commitAll(repository, {});
  const configure = (folder: string) => {
    for (const key of ["filter.a.b.clean", "filter.a.b.smudge", "core.fsmonitor", "gpg.program"])
      git(folder, "config", key, program);
    for (const key of ["filter.a.b.required", "commit.gpgSign"]) git(folder, "config", key, "true");
    git(folder, "config", "core.hooksPath", "hooks");
  };
  configure(repository);
  const { worktree } = await create();
  for (const nested of ["module", "nested"].map((name) => join(worktree.path, name))) {
    commitAll(nested, { m: "1", ".gitattributes": "* filter=a.b\n" });
    configure(nested);
    writeFiles(nested, { m: "2" });
  }
  fs.mkdirSync(join(worktree.path, "hooks"));
  for (const hook of ["pre-commit", "post-index-change", "reference-transaction"])
    fs.copyFileSync(program, join(worktree.path, "hooks", hook));
  writeFiles(worktree.path, { ".git": "gitdir: nested/.git\n", a: "changed" });

  expect(await commitWorktree(launcher, worktree, "Work")).toEqual({ changed: true });
  const grandchild = await create(worktree.path, worktree);
  expect(read(grandchild.cwd, "a")).toBe("changed");
  await removeWorktree(launcher, worktree);
  expect([fs.existsSync(join(root, "ran")), read(worktree.path, "nested/m")]).toEqual([false, "2"]);
});

test("a worktree needs a repository with a commit", async () => {
  const { create } = openRepository();
  const folder = scratchFolder();
  await expect(create(folder)).rejects.toThrow(/needs a git repository/);
  git(folder, "init");
  await expect(create(folder)).rejects.toThrow(/needs a commit/);
});

test("a planted .git file does not check out a hidden repository", async () => {
  const { root, home, create } = openRepository();
  commitAll(join(home, "private"), { secret: "" });
  writeFiles(root, { "planted/.git": `gitdir: ${home}/private/.git` });
  await expect(create(join(root, "planted"))).rejects.toThrow(/sandbox hides/);
});

test("in its sandbox a child reads git, and neither it nor its own child writes the parent's checkout in /tmp", async () => {
  const { repository, home, launcher, create } = openRepository();
  const { worktree, cwd } = await create();
  const child = narrowSandbox(settingsOf(repository, FULL_ACCESS), { worktree, cwd }, home);
  for (const [settings, agent] of [
    [child, { worktree }],
    [narrowSandbox(child, {}, home), { worktree: null }],
  ]) {
    const script = `touch new ${repository}/new; git status --short; git log --format=%s; git add new`;
    expect(await openRig(launcher, { home, settings, agent }).run(shell(script))).toMatch(
      /Read-only.*\n\?\? new\nfiles\n.*Read-only/,
    );
  }
  expect(fs.existsSync(join(repository, "new"))).toBe(false);
});

test("a child never gets more than its parent has", () => {
  const root = scratchFolder("/var/tmp");
  writeFiles(root, { "work/sub/x": "", "work/.git/x": "", "work/home/store/x": "", "other/x": "" });
  const cwd = join(root, "work");
  fs.symlinkSync("../other", join(cwd, "link"));
  const narrow = (sandbox: object, wanted: object) =>
    narrowSandbox(settingsOf(cwd, sandbox), wanted, join(cwd, "home"));
  expect(() => narrow(READ_ONLY, { sandbox: "workspace-write" })).toThrow(/parent has only read-only/);
  expect(() => narrow(WORKSPACE, { sandbox: "danger-full-access" })).toThrow(/parent has only/);
  expect(() => narrow(WORKSPACE, { cwd: ".git" })).toThrow(/writable roots/);
  for (const folder of ["../other", "link", "home/store"])
    expect(() => narrow(READ_ONLY, { cwd: folder })).toThrow(/hidden/);
  expect(narrow(WORKSPACE, { cwd: "sub" }).workspaceRoots).toEqual([join(cwd, "sub")]);
  expect(narrow(READ_ONLY, { worktree: { path: join(root, "other"), repository: cwd } }).sandbox.type).toBe("readOnly");
});
