// Runs tool calls as the user who runs the tests and, if that is root, as an ordinary one too.
import { execFile, execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "rolldown";
import { afterAll, beforeAll } from "vitest";
import { bundling } from "../../scripts/bundling.mjs";
import { type Setup, settingsOf } from "./rig.ts";
import { scratchFolder, writeFiles } from "./support.ts";

const NOBODY = 65534;
export const USERS = process.getuid!() === 0 ? [0, NOBODY] : [process.getuid!()];
/** Open to every user, and unlike /tmp not replaced in a sandbox. */
export const NEUTRAL_GROUND = "/var/tmp";

// Another user may be unable to read the checkout or node, so both are copied.
export let kit: string;
beforeAll(async () => {
  kit = fs.mkdtempSync(join(NEUTRAL_GROUND, "heddle-kit-"));
  await build({ ...bundling, input: { rig: "test/tools/rig-main.ts" }, output: { dir: join(kit, "dist/rig") } });
  for (const name of ["launcher", "launcher.cjs"])
    fs.cpSync(join("dist", name), join(kit, "dist", name), { recursive: true });
  writeFiles(kit, { "package.json": JSON.stringify({ type: "module" }) });
  fs.copyFileSync(process.execPath, join(kit, "node"));
  execFileSync("chmod", ["-R", "a+rX", kit]);
});
afterAll(() => fs.rmSync(kit, { recursive: true }));

/** Returns the path of npm's program, where every user can read it. */
export function copyNpm(): string {
  const program = fs.realpathSync(execFileSync("sh", ["-c", "command -v npm"], { encoding: "utf8" }).trim());
  if (!fs.existsSync(join(kit, "npm"))) execFileSync("cp", ["-rL", join(program, "../.."), join(kit, "npm")]);
  return join(kit, "npm/bin/npm-cli.js");
}

export function openSiteAs(uid: number, files: Record<string, string | Buffer> = {}, ground = NEUTRAL_GROUND) {
  const root = scratchFolder(ground);
  const site = {
    root,
    cwd: join(root, "work"),
    home: join(root, ".state/heddle"),
    env: { HOME: root, PATH: "/usr/bin:/bin", SHELL: "/bin/bash", HEDDLE_BWRAP: process.env.HEDDLE_BWRAP } as Record<
      string,
      string
    >,
    has: (path: string) => fs.existsSync(join(root, path)),
    async run(sandbox: object, steps: object[], more: Partial<Setup> = {}): Promise<string[]> {
      execFileSync("chown", ["-hR", String(uid), root]);
      const setup = { home: site.home, settings: settingsOf(site.cwd, sandbox), ...more };
      const args = [join(kit, "dist/rig/rig.js"), JSON.stringify({ setup, steps })];
      const user = uid === NOBODY ? { uid, gid: NOBODY } : {};
      return JSON.parse(
        (await promisify(execFile)(join(kit, "node"), args, { ...user, cwd: root, env: site.env })).stdout,
      );
    },
  };
  for (const folder of [site.cwd, site.home]) fs.mkdirSync(folder, { recursive: true });
  writeFiles(root, files);
  return site;
}
