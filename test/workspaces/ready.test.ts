import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { call } from "../../src/testing/index.ts";
import { spawnFrom } from "../support/agents.ts";
import { commitAll, filler, git, openRepository, put, run, WRITABLE } from "../support/workspaces.ts";

const NODE = process.execPath;
const patch = (...lines: string[]) =>
  call("apply_patch", { input: ["*** Begin Patch", ...lines, "*** End Patch"].join("\n") });

describe.each([
  ["copied on write", {}],
  ["copied", { HEDDLE_COPY_WORKSPACES: "1" }],
])("with dependencies %s", (how, env) => {
  async function openProject() {
    const repository = await openRepository({ "packages/lib/index.js": 'module.exports = "parent";' }, { env });
    const { cwd } = repository;
    put(cwd, { ...filler("node_modules"), "node_modules/dep/index.js": 'module.exports = "installed";\n' });
    fs.symlinkSync("../packages/lib", join(cwd, "node_modules/lib"));
    fs.symlinkSync(join(cwd, "packages/lib"), join(cwd, "node_modules/absolute"));
    return repository;
  }

  test("a child has its parent's uncommitted work and dependencies, and links lead to its own sources", async () => {
    const { client, cwd, child, again, read, ...repository } = await openProject();
    put(cwd, { a: "edited\n", new: "untracked\n", "debug.log": "ignored\n" });
    fs.rmSync(join(cwd, "sub/b"));
    fs.mkdirSync(join(cwd, "empty"));
    const before = [repository.git("status", "--porcelain"), fs.readFileSync(join(cwd, ".git/index"))];
    const { id, output, folder } = await child(
      await client.start(WRITABLE),
      "a",
      `echo 'module.exports = "child"' > packages/lib/index.js; cd empty && cd .. && cat a new debug.log; ls sub/b
      ${NODE} -p '["dep", "lib", "absolute"].map(require).join()'; rm -r node_modules/dep`,
    );
    expect(output).toMatch(/edited\nuntracked\nignored\n.*No such file.*\ninstalled,child,child/);
    expect(fs.readdirSync(join(folder, "node_modules")).length === 0).toBe(how === "copied on write");
    expect(read("node_modules/dep/index.js")).toMatch(/installed/);
    expect([repository.git("status", "--porcelain"), fs.readFileSync(join(cwd, ".git/index"))]).toEqual(before);
    put(cwd, { a: "later\n" });
    expect(await again(id, `cat a ${cwd}/a`)).toMatch(/edited\n.*No such file/);
  });

  test("what a child installs is its own, lasts across a restart, and reaches its own children", async () => {
    const repository = await openProject();
    const root = await repository.client.start(WRITABLE);
    const a = await repository.child(root, "a", "echo mine > node_modules/added; rm node_modules/dep/index.js");
    await repository.restart({ kill: true });
    const look = "cat node_modules/added; ls node_modules/dep node_modules/filler/7";
    const seen = /mine\nnode_modules\/filler\/7\n\nnode_modules\/dep:\s*$/;
    expect(await repository.again(a.id, look)).toMatch(seen);
    expect((await repository.child(a.id, "own", `${look}; echo theirs > node_modules/added`)).output).toMatch(seen);
    expect((await repository.child(a.id, "shared", look, { workspace: "shared" })).output).toMatch(seen);
    const inFolder = { workspace: "shared", cwd: "sub" };
    expect((await repository.child(a.id, "below", `cd ..; ${look}`, inFolder)).output).toMatch(seen);
    await repository.client.call("thread/resume", { threadId: root });
    expect((await repository.child(root, "b", look)).output).toMatch(/No such file.*index\.js/s);
    expect(repository.read("node_modules/added")).toBeNull();
  });

  test("a patch follows a link to the child's sources, and never reaches the parent's dependencies", async () => {
    const { client, child, again, read, diff } = await openProject();
    const { id } = await child(await client.start(WRITABLE), "a", "true");
    await again(id, patch("*** Add File: node_modules/absolute/more.js", "+more"));
    const output = await again(id, patch("*** Update File: node_modules/dep/index.js", "@@", "+patched"));
    expect(output).toMatch(how === "copied" ? /Success/ : /Change it with a command/);
    expect([read("node_modules/dep/index.js"), read("packages/lib/more.js")]).toEqual([
      'module.exports = "installed";\n',
      null,
    ]);
    expect(await diff(id)).toMatch(/b\/packages\/lib\/more\.js/);
  });

  test("a Python venv with an editable install runs the child's sources", async () => {
    const { client, cwd, child } = await openRepository({ "src/app.py": 'def main(): print("parent")\n' }, { env });
    execFileSync("python3", ["-m", "venv", "--without-pip", ".venv"], {
      cwd,
      env: { PATH: "/usr/bin:/usr/local/bin" },
    });
    const [packages] = fs.globSync(".venv/lib/*/site-packages", { cwd });
    put(cwd, { ...filler(packages), [`${packages}/__editable__.app-1.pth`]: `${cwd}/src\n` });
    fs.writeFileSync(join(cwd, ".venv/bin/app"), `#!${cwd}/.venv/bin/python\nimport app; app.main()\n`, {
      mode: 0o755,
    });
    const script =
      "sed -i s/parent/child/ src/app.py; .venv/bin/app; . .venv/bin/activate; python -c 'import app; app.main()'";
    expect((await child(await client.start(WRITABLE), "a", script)).output).toMatch(/child\nchild\n/);
  });

  test("a command that the user lets out of the sandbox sees the dependencies too", async () => {
    const { client, child, again, read } = await openProject();
    client.onRequest = () => ({ decision: "accept" });
    const { id } = await child(await client.start({ ...WRITABLE, approvalPolicy: "on-request" }), "a", "true");
    const escalated = { sandbox_permissions: "require_escalated", justification: "test" };
    expect(await again(id, run("cat node_modules/dep/*; echo x > node_modules/x", escalated))).toMatch(/installed/);
    expect(read("node_modules/x")).toBeNull();
  });
});

test("what is denied to a child is in neither its files nor its git", async () => {
  const { client, cwd, child } = await openRepository();
  put(cwd, {
    ...filler("node_modules"),
    "node_modules/key.pem": "SECRET",
    "key.pem": "SECRET",
    "node_modules/x": "open",
  });
  const script = "cat key.pem node_modules/key.pem node_modules/x; git log -p";
  const { output } = await child(await client.start(WRITABLE), "a", script, { restrict: { deny: ["**/*.pem"] } });
  expect(output).toMatch(/open/);
  expect(output).not.toMatch(/SECRET/);
});

test("a child with a list of hosts has its dependencies, and its proxy", async () => {
  const { client, cwd, child } = await openRepository();
  put(cwd, { ...filler("node_modules"), "node_modules/x": "installed\n" });
  const root = await client.start({ sandbox: "danger-full-access", approvalPolicy: "never" });
  const script = `cat node_modules/x; ${NODE} -e 'net.connect(new URL(process.env.HTTP_PROXY).port, "127.0.0.1", () => process.exit(console.log("proxy")))'`;
  await client.turn(root, "go", { sandboxPolicy: { type: "workspaceWrite", networkAccess: true } });
  expect((await child(root, "a", script, { restrict: { network: ["example.invalid"] } })).output).toMatch(
    /installed\nproxy/,
  );
});

test("a submodule comes with its uncommitted work, and the child's work in it comes back", async () => {
  const { client, root, cwd, child, diff, merge, close, read } = await openRepository();
  commitAll(join(root, "library"), { one: "1\n", two: "2\n" });
  git(cwd, "submodule", "-q", "add", join(root, "library"), "vendor/library");
  commitAll(cwd, {});
  put(cwd, { "vendor/library/one": "edited\n" });
  const parent = await client.start(WRITABLE);
  const a = await child(
    parent,
    "a",
    "cd vendor/library; cat one; echo child > two; git commit -qam Inner; git log --format=%s -1",
  );
  expect(a.output).toMatch(/edited\nInner/);
  expect((await diff(a.id)).match(/^\+\+\+ .*/gm)).toEqual(["+++ b/vendor/library/two"]);
  await close(a.id);
  expect(git(join(cwd, "vendor/library"), "show", `${a.branch}:two`)).toBe("child");
  expect(await merge(a.id)).toEqual([]);
  expect(git(join(cwd, "vendor/library"), "branch", "--list", a.branch)).toBe("");
  expect([read("vendor/library/one"), read("vendor/library/two")]).toEqual(["edited\n", "child\n"]);
});

test("work that removes a submodule is not merged in part", async () => {
  const { client, root, cwd, child, merge, read } = await openRepository();
  commitAll(join(root, "library"), { one: "1\n" });
  git(cwd, "submodule", "-q", "add", join(root, "library"), "library");
  commitAll(cwd, {});
  const a = await child(
    await client.start(WRITABLE),
    "a",
    "echo x > a; git rm -q --cached library; git commit -qm Drop",
  );
  await expect(merge(a.id)).rejects.toThrow(/changes the submodule library itself/);
  expect(read("a")).toBe("a\n");
});

test("a parent in the middle of a conflicted merge gives its files as they are", async () => {
  const { client, cwd, child } = await openRepository();
  git(cwd, "switch", "-qc", "other");
  commitAll(cwd, { a: "other\n" });
  git(cwd, "switch", "-q", "main");
  commitAll(cwd, { a: "main\n" });
  expect(() => git(cwd, "merge", "other")).toThrow();
  expect((await child(await client.start(WRITABLE), "a", "cat a")).output).toMatch(/main\n={7}\nother/);
  expect(git(cwd, "status", "--porcelain")).toBe("UU a");
});

test("a child starts from a base ref, after a set-up command whose changes are not its work", async () => {
  const { client, cwd, child, diff, ...repository } = await openRepository();
  repository.git("tag", "old");
  commitAll(cwd, { a: "newer\n" });
  put(cwd, { new: "untracked\n", ".env": "ignored\n" });
  const root = await client.start(WRITABLE);
  const a = await child(root, "a", "cat a .env generated new; echo x > x", {
    base: "old",
    setup: "echo made > generated",
  });
  expect(a.output).toMatch(/\na\nignored\nmade\n.*No such file/);
  expect((await diff(a.id)).match(/^\+\+\+ .*/gm)).toEqual(["+++ b/x"]);

  const spawn = (options) => spawnFrom(client, root, "b", { workspace: "worktree", ...options });
  await expect(spawn({ base: "--all" })).rejects.toThrow(/--all names no commit/);
  await expect(spawn({ setup: `touch x ${cwd}/x; echo why; exit 3` })).rejects.toThrow(/exit code 3.*why/s);
  await expect(spawn({ workspace: "shared", base: "old" })).rejects.toThrow(/needs `workspace/);
  expect([repository.branches(), repository.leftovers(), repository.read("x")]).toEqual([
    [a.branch],
    [a.id, a.id],
    null,
  ]);
});

test("a workspace needs a repository with a commit, and not one that the sandbox hides", async () => {
  const { client, root, home, leftovers } = await openRepository();
  const start = (folder: string) => client.start({ ...WRITABLE, cwd: join(root, folder), workspace: "worktree" });
  commitAll(join(home, "private"), { secret: "" });
  put(root, { "plain/x": "", "planted/.git": `gitdir: ${home}/private/.git` });
  await expect(start("plain")).rejects.toThrow(/needs a git repository/);
  git(join(root, "plain"), "init");
  await expect(start("plain")).rejects.toThrow(/needs a commit/);
  await expect(start("planted")).rejects.toThrow(/sandbox hides/);
  put(root, { ".gitignore": "*\n!.gitignore\n", "notes/x": "" });
  commitAll(root, {});
  await expect(start("notes")).rejects.toThrow(/shows only part of it/);
  expect(leftovers()).toEqual([]);
});

test("a workspace has its project's trust", async () => {
  const repository = await openRepository({ ".codex/config.toml": 'model_verbosity = "low"' });
  const cwd = repository.cwd;
  const { folder } = await repository.child(await repository.client.start({ ...WRITABLE, cwd }), "a", "true");
  expect((await repository.client.call("config/read", { cwd: folder })).config.model_verbosity).toBe("low");
});
