import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { narrowSandbox as narrowConfig } from "../../src/environment/local/sandbox/narrow.ts";
import { READ_ONLY, SANDBOX_CONFIG, settingsOf, WORKSPACE } from "./rig.ts";
import { scratchFolder, writeFiles } from "./support.ts";

const narrowSandbox = (settings, wanted, home) =>
  narrowConfig({ settings, runtime: { sandbox: SANDBOX_CONFIG } } as any, wanted, home);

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
