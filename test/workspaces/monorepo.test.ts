import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openRepository, put, WRITABLE } from "../support/workspaces.ts";

const PACKAGES = Array.from({ length: 20 }, (_, index) => `p${index}`);
const ZOD = join(import.meta.dirname, "../../node_modules/zod");

/** Each package's test imports the package by its name, so through the link that npm made, and a real dependency. */
const filesOf = (name: string) => ({
  [`packages/${name}/package.json`]: JSON.stringify({
    name,
    version: "1.0.0",
    main: "index.js",
    scripts: { test: "node test.js" },
  }),
  [`packages/${name}/index.js`]: 'exports.state = "old";\n',
  [`packages/${name}/test.js`]: `require("zod/mini").literal("fixed").parse(require("${name}").state);
console.log("passed with", require("../../settings.json").mode);\n`,
});

test("20 children each fix a package of an npm monorepo, pass its tests and are merged", {
  timeout: 300_000,
}, async () => {
  const manifest = { private: true, workspaces: ["packages/*"], dependencies: { zod: `file:${ZOD}` } };
  const repository = await openRepository({
    "package.json": JSON.stringify(manifest),
    "settings.json": '{"mode":"committed"}',
    OWNER: "nobody\n",
    ...Object.assign({}, ...PACKAGES.map(filesOf)),
  });
  const { client, cwd, env, git, read, child, merge } = repository;
  execFileSync(
    "npm",
    ["install", "--offline", "--install-links", "--ignore-scripts", "--no-audit", "--no-update-notifier"],
    { cwd, env },
  );
  put(cwd, { a: "staged\n" });
  git("add", "a");
  put(cwd, { a: "staged, then edited\n", "settings.json": '{"mode":"uncommitted"}', notes: "untracked\n" });
  const users = () => [
    git("rev-parse", "HEAD"),
    fs.readFileSync(join(cwd, ".git/index")),
    ...["a", "settings.json", "notes"].map(read),
  ];
  const before = users();

  const root = await client.start(WRITABLE);
  const children = await Promise.all(
    PACKAGES.map((name, index) => {
      const claim = index < 2 ? `echo ${name} > OWNER;` : "";
      return child(
        root,
        name,
        `${claim} sed -i s/old/fixed/ packages/${name}/index.js; npm --no-update-notifier test -w ${name}`,
      );
    }),
  );
  for (const { output } of children) expect(output).toMatch(/passed with uncommitted/);
  const conflicts = await Promise.all(children.map(({ id }) => merge(id)));
  expect(conflicts.flat()).toEqual(["OWNER"]);
  const late = conflicts.findIndex(({ length }) => length > 0);
  expect(read(`packages/p${late}/index.js`)).toMatch(/old/);

  const { id } = children[late];
  expect(await repository.update(id)).toEqual(["OWNER"]);
  expect(
    await repository.again(id, "grep '^p' OWNER | sort > both; mv both OWNER; npm --no-update-notifier test -w p19"),
  ).toMatch(/passed/);
  expect(await merge(id)).toEqual([]);
  await Promise.all(children.map((each) => repository.close(each.id)));

  expect(new Set(PACKAGES.map((name) => read(`packages/${name}/index.js`)))).toEqual(
    new Set(['exports.state = "fixed";\n']),
  );
  expect([read("OWNER"), ...users()]).toEqual(["p0\np1\n", ...before]);
  expect([repository.branches(), fs.readdirSync(join(repository.home, "worktrees"))]).toEqual([[], []]);
});
