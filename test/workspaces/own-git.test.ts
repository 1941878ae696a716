import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { subjectOf } from "../../src/environment/local/workspaces/finish-turn.ts";
import { say } from "../../src/testing/index.ts";
import { openRepository, put, WRITABLE } from "../support/workspaces.ts";

test("a child commits, stashes and merges, and only its branch comes back, under the user's name", async () => {
  const { client, cwd, child, again, git, parts } = await openRepository();
  git("config", "user.name", "The User");
  git("config", "user.email", "user@example.invalid");
  const config = fs.readFileSync(join(cwd, ".git/config"), "utf8");
  parts["/root/a"] = [say("Done. Added the last file.\nIt was easy.")];
  const a = await child(
    await client.start(WRITABLE),
    "a",
    `set -e; git config alias.x y; git tag mine; echo 1 > a; git stash -q; git switch -qc side main
    echo s > s; git add s; git commit -qm Side; git switch -q -; git stash pop -q; git commit -qam Own
    git merge -q side -m Merged; echo forced > x.log; git add -f x.log; git commit -qm Forced; echo last > last`,
  );
  expect(git("log", "--first-parent", "--format=%s by %an", `main..${a.branch}`).split("\n")).toEqual(
    ["Added the last file", "Forced", "Merged", "Own"].map((subject) => `${subject} by The User`),
  );
  expect(git("show", `${a.branch}:x.log`)).toBe("forced");
  expect(git("for-each-ref", "--format=%(refname:short)").split("\n")).toEqual([a.branch, "main"]);
  expect([git("status", "--porcelain"), fs.readFileSync(join(cwd, ".git/config"), "utf8")]).toEqual(["", config]);
  expect(await again(a.id, "git status --porcelain; git log -1 --format=%s; rm s")).toMatch(
    /:\nAdded the last file\n$/,
  );
  expect(git("log", "-1", "--format=%s", a.branch)).toBe("Remove s");
  git("fsck");
});

test("a commit's subject is the first sentence that says something", () => {
  const answers = ["ok", '{"a": "b c"}', "## Summary\n- **Fixed** the parser. Then more.", "word ".repeat(40)];
  expect(answers.map(subjectOf)).toEqual([undefined, undefined, "Fixed the parser", `${"word ".repeat(14).trim()}…`]);
});

test("the files of a repository that a child makes are its work, whether or not it commits them", async () => {
  const { client, child, git } = await openRepository();
  const scaffold = (name: string) =>
    `git init -q ${name}; (cd ${name}; mkdir node_modules; touch main.js node_modules/x)`;
  const commit =
    "git -C two add main.js; git -C two -c user.name=t -c user.email=t@t commit -qm x; git add two; git commit -qm Two";
  const a = await child(
    await client.start(WRITABLE),
    "a",
    [...["one", "one/inner", "two"].map(scaffold), commit].join(";"),
  );
  expect(git("diff", "--name-only", "main", a.branch).split("\n")).toEqual([
    "one/inner/main.js",
    "one/main.js",
    "two/main.js",
  ]);
});

test("a child that wrecks its git, or leaves it locked, loses no work", async () => {
  const { client, child, again, git } = await openRepository();
  const a = await child(await client.start(WRITABLE), "a", "touch x .git/index.lock");
  expect(await again(a.id, "touch y; git add y && git commit -qm Y && echo committed")).toMatch(/\ncommitted/);
  await again(a.id, "rm -rf .git; touch z");
  expect(git("diff", "--name-only", "main", a.branch)).toBe("x\ny\nz");
});

test("no program that the repository or the child configures runs outside the sandbox", async () => {
  const repository = await openRepository({ ".gitattributes": "* filter=a.b merge=m diff=d\n", a: "1\n2\n3\n4\n" });
  const { client, root, cwd, child, git } = repository;
  const program = `#!/bin/sh\ntouch ${root}/ran\n`;
  fs.writeFileSync(join(root, "program"), program, { mode: 0o755 });
  const keys = [
    "filter.a.b.clean",
    "filter.a.b.smudge",
    "core.fsmonitor",
    "gpg.program",
    "merge.m.driver",
    "diff.d.textconv",
  ];
  for (const key of keys) git("config", key, join(root, "program"));
  git("config", "commit.gpgSign", "true");
  git("config", "core.hooksPath", "hooks");
  const a = await child(
    await client.start(WRITABLE),
    "a",
    `mkdir hooks; printf '${program}' > hooks/post-index-change; cp hooks/* hooks/reference-transaction; chmod +x hooks/*
    git init -q nested; touch nested/x; sed -i s/1/one/ a
    for repository in . nested; do git -C $repository config core.hooksPath $PWD/hooks
      for key in ${keys.join(" ")}; do git -C $repository config $key $PWD/hooks/post-index-change; done; done`,
  );
  put(cwd, { a: "1\n2\n3\nfour\n" });
  await child(a.id, "inner", "true");
  await repository.diff(a.id);
  expect(await repository.merge(a.id)).toEqual([]);
  await repository.update(a.id);
  await repository.close(a.id);
  expect([repository.read("a"), fs.existsSync(join(root, "ran"))]).toEqual(["one\n2\n3\nfour\n", false]);
});

test("the user can delete a merged branch, and one that they have taken over is left to them", async () => {
  const { client, child, again, git, branches, close } = await openRepository();
  const a = await child(await client.start(WRITABLE), "a", "touch x");
  git("merge", a.branch);
  git("branch", "-d", a.branch);
  await again(a.id, "touch y");
  git("switch", a.branch);
  const head = git("rev-parse", "HEAD");
  await again(a.id, "touch z");
  await close(a.id);
  expect([git("rev-parse", "HEAD"), git("status", "--porcelain")]).toEqual([head, ""]);
  expect(git("diff", "--name-only", ...branches())).toBe("z");
});
