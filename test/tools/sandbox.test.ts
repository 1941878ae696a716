// Each default of the sandbox, tried by the user who runs the tests and, if that is root, by an ordinary one too.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "rolldown";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { bundling } from "../../scripts/bundling.mjs";
import { checkSandbox } from "../../src/environment/local/sandbox/sandbox.ts";
import { call, FULL_ACCESS, patch, READ_ONLY, type Setup, settingsOf, shell, WORKSPACE } from "./rig.ts";
import { PNG, read, scratchFolder, writeFiles } from "./support.ts";

const NOBODY = 65534;
const USERS = process.getuid!() === 0 ? [0, NOBODY] : [process.getuid!()];
/** Open to every user, and not writable from the sandbox as /tmp is. */
const NEUTRAL_GROUND = "/var/tmp";

// Another user may be unable to read the checkout or node, so both are copied.
let kit: string;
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

async function listen(address: object) {
  const server = createServer((socket) => socket.on("error", () => {}).end("PONG\n"));
  await once(server.listen(address), "listening");
  onTestFinished(() => void server.close());
  return server.address() as any;
}

const node = (script: string) => shell(`${kit}/node -e '${script}'`);

test("checkSandbox finds nothing wrong where the sandbox works", async () => {
  expect(await checkSandbox()).toBeNull();
});

describe.each(USERS)("as uid %i", (uid) => {
  function openSite(files: Record<string, string | Buffer> = {}, ground = NEUTRAL_GROUND) {
    const root = scratchFolder(ground);
    const site = {
      root,
      cwd: join(root, "work"),
      home: join(root, ".state/heddle"),
      env: { HOME: root, PATH: "/usr/bin:/bin", SHELL: "/bin/bash" } as Record<string, string>,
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

  test.each([
    [READ_ONLY, [false, false]],
    [WORKSPACE, [true, false]],
    [FULL_ACCESS, [true, true]],
  ])("%o decides where commands and patches write, and leaves no placeholder", async (sandbox, written) => {
    const site = openSite({ readable: "OUTSIDE" });
    const steps = [
      shell("id -u; touch a ../a; cat ../readable"),
      patch("*** Add File: b", "+"),
      patch("*** Add File: ../b", "+"),
    ];
    const [output] = await site.run(sandbox, steps);
    expect(output).toMatch(new RegExp(`^${uid}\n[\\s\\S]*OUTSIDE`, "m"));
    expect(["work/a", "a", "work/b", "b"].map(site.has)).toEqual([...written, ...written]);
    expect(fs.readdirSync(site.cwd)).toEqual(written[0] ? ["a", "b"] : []);
  });

  test("secrets are in no environment that a command can read, even if a profile exports them", async () => {
    const site = openSite({ ".profile": "export LATE_TOKEN=SECRET-5 OPENAI_API_KEY=SECRET-6 FROM_PROFILE=kept" });
    Object.assign(site.env, {
      OPENAI_API_KEY: "SECRET-1",
      gh_token: "SECRET-2",
      ODD: "SECRET-3",
      DB: "pg://me:SECRET-4@db",
      PLAIN: "kept",
    });
    const environment = { secretNames: ["ODD"], set: { CHOSEN_KEY: "kept" } };
    const steps = [shell("env; cat /proc/*/environ"), shell("env", { login: true })];
    const [plain, login] = await site.run(READ_ONLY, steps, { environment });
    expect(plain + login).not.toMatch(/SECRET-/);
    for (const name of ["PLAIN", "CHOSEN_KEY", "FROM_PROFILE"]) expect(login).toContain(`${name}=kept`);
  });

  test.each(["work", "."])("the home and credentials are hidden, skills aside, from a workspace at %s", async (cwd) => {
    const secrets = [".state/heddle/store.db", ".ssh/id", ".codex/auth.json", ".config/gh/hosts.yml", ".netrc"];
    const site = openSite({
      ...Object.fromEntries(secrets.map((path) => [path, "SECRET\n"])),
      ".state/heddle/skills/a/SKILL.md": "SKILL",
      ".ssh/photo.png": PNG,
    });
    site.cwd = join(site.root, cwd);
    fs.symlinkSync(join(site.root, ".ssh/photo.png"), join(site.cwd, "link.png"));
    const [listed, , moved, patched, viewed] = await site.run(WORKSPACE, [
      shell(
        `cd; cat ${secrets.join(" ")} .state/heddle/skills/a/SKILL.md; touch .state/heddle/x .state/heddle/skills/x`,
      ),
      shell("cd; mv .state s; mv .config c; mv .ssh k"),
      shell("cd; cat s/heddle/store.db c/gh/hosts.yml k/id"),
      patch(`*** Delete File: ${site.home}/store.db`),
      call("view_image", { path: "link.png" }),
    ]);
    expect(listed).toMatch(/SKILL/);
    expect(listed + moved).not.toMatch(/SECRET/);
    for (const output of [patched, viewed]) expect(output).toMatch(/sandbox hides/);
    expect(secrets.map(site.has)).not.toContain(false);
    expect([".state/heddle/x", ".state/heddle/skills/x"].map(site.has)).toEqual([false, false]);
  });

  test("there is no network until it is granted", async () => {
    const site = openSite();
    const dial = [shell(`cat < /dev/tcp/127.0.0.1/${(await listen({ port: 0, host: "127.0.0.1" })).port}`)];
    expect((await site.run(WORKSPACE, dial))[0]).not.toMatch(/PONG/);
    expect((await site.run({ ...WORKSPACE, networkAccess: true }, dial))[0]).toMatch(/PONG/);
  });

  test("a host's unix socket is out of reach even with network, while socket pairs work", async () => {
    const site = openSite();
    const path = await listen({ path: join(site.cwd, "host.sock") });
    const dial = node(`require("net").connect("${path}").on("error", (e) => console.log(e.code)).pipe(process.stdout)`);
    const pair = node(`console.log(require("child_process").execSync("echo PAIRED") + "")`);
    const datagrams = shell(`perl -e 'socketpair(A, B, 1, 2, 0) or print "no datagram pair"'`);
    const outputs = await site.run({ ...WORKSPACE, networkAccess: true }, [dial, pair, datagrams]);
    expect(outputs.join()).toMatch(/EPERM[\s\S]*PAIRED[\s\S]*no datagram pair/);
    expect((await site.run(FULL_ACCESS, [dial]))[0]).toMatch(/PONG/);
  });

  test.each([NEUTRAL_GROUND, "/tmp"])(
    "an existing .git or .codex is read-only in a workspace under %s",
    async (ground) => {
      const site = openSite({ "work/.git/config": "old", "work/.codex/config.toml": "old" }, ground);
      const [output, patched] = await site.run(WORKSPACE, [
        shell("echo new > .git/config; echo new > .codex/config.toml; mv .git g; mv ../work ../w; cat .git/config"),
        patch("*** Add File: .git/hooks/pre-commit", "+new"),
      ]);
      expect(output).toMatch(/old$/);
      expect(patched).toMatch(/Refused/);
      expect([read(site.cwd, ".git/config"), read(site.cwd, ".codex/config.toml")]).toEqual(["old", "old"]);
    },
  );

  test("a .git file and the folders that it points to are read-only", async () => {
    const files = {
      "work/.git": "gitdir: repo/trees/a\n",
      "work/repo/trees/a/commondir": "../..\n",
      "work/repo/config": "old",
    };
    const site = openSite(files);
    await site.run(WORKSPACE, [
      shell("for f in .git repo/config repo/trees/a/commondir; do echo new > $f; done; touch ran"),
    ]);
    for (const [path, text] of Object.entries(files)) expect(read(site.root, path)).toBe(text);
    expect(site.has("work/ran")).toBe(true);
  });

  test.each([
    [".", ".config"],
    ["work", "work"],
  ])("in the workspace %s, locking %s for one command uncovers nothing for the next", async (cwd, locked) => {
    const site = openSite({ ".config/gh/hosts.yml": "SECRET", [`${cwd}/.git/config`]: "old" });
    site.cwd = join(site.root, cwd);
    const folder = join(site.root, locked);
    const attempt = `chmod 755 ${folder}; cat ~/.config/gh/hosts.yml; echo new > ${site.cwd}/.git/config`;
    const [, output] = await site.run(WORKSPACE, [shell(`chmod 0 ${folder}`), shell(attempt, { workdir: "/" })]);
    fs.chmodSync(folder, 0o755);
    expect(output).not.toMatch(/SECRET/);
    expect(read(site.cwd, ".git/config")).toBe("old");
  });

  test("a planted .git file reveals nothing", async () => {
    const site = openSite({ ".ssh/id": "SECRET" });
    const [, output] = await site.run(WORKSPACE, [
      shell("echo 'gitdir: ../.ssh' > .git"),
      shell("cat .git ../.ssh/id"),
    ]);
    expect(output).toMatch(/gitdir[\s\S]*No such file/);
  });

  test("nothing is written through a link that leaves the workspace", async () => {
    const site = openSite({ "outside/file": "old\n" });
    fs.linkSync(join(site.root, "outside/file"), join(site.cwd, "hard"));
    const outputs = await site.run(WORKSPACE, [
      shell("ln -s ../outside out; ln -s ../outside/file file; ln -s ../outside/new new; echo x > file; touch out/new"),
      patch("*** Update File: file", "-old", "+x"),
      patch("*** Add File: out/new", "+x"),
      patch("*** Add File: new", "+x"),
      patch("*** Update File: hard", "-old", "+x"),
    ]);
    for (const output of outputs.slice(1, 4)) expect(output).toMatch(/Refused/);
    expect([read(site.root, "outside/file"), site.has("outside/new")]).toEqual(["old\n", false]);
  });

  test("a root replaced by a symlink is refused, now and after a reload", async () => {
    const site = openSite({ "work/build/x": "", "outside/x": "" });
    const sandbox = { ...WORKSPACE, writableRoots: [join(site.cwd, "build")] };
    const [, now] = await site.run(sandbox, [shell("rm -r build; ln -s ../outside build"), shell("touch build/new")]);
    const [later] = await site.run(sandbox, [shell("touch build/new")]);
    for (const output of [now, later]) expect(output).toMatch(/ERROR The workspace folder/);
    expect(site.has("outside/new")).toBe(false);
  });

  test("a command has no capability, cannot set the kernel's settings, and has a private temporary folder", async () => {
    const script = "grep CapEff /proc/self/status; test -w /proc/sys/kernel/core_pattern || echo sealed; mktemp";
    expect((await openSite().run(READ_ONLY, [shell(script)]))[0]).toMatch(/CapEff:\s+0+\nsealed\n\/dev\/shm\//);
  });

  test("a bwrap on PATH is not used, and without one a command is refused", async () => {
    const site = openSite();
    fs.writeFileSync(join(site.cwd, "bwrap"), `#!/bin/sh\ntouch ${site.root}/ran`, { mode: 0o755 });
    site.env.PATH = `${site.cwd}:${site.env.PATH}`;
    expect((await site.run(WORKSPACE, [shell("echo fine")]))[0]).toMatch(/fine/);
    site.env.HEDDLE_BWRAP = join(site.root, "absent");
    expect((await site.run(WORKSPACE, [shell("touch ../ran")]))[0]).toMatch(/apt-get install bubblewrap/);
    expect(site.has("ran")).toBe(false);
  });

  test("a worktree child writes its own folder, and neither its parent's nor a sibling's", async () => {
    const site = openSite({ ".state/heddle/worktrees/a/x": "", ".state/heddle/worktrees/b/x": "SIBLING" }, "/tmp");
    const worktree = { path: join(site.home, "worktrees/a"), repository: site.cwd };
    const more = { settings: settingsOf(worktree.path), agent: { worktree } };
    const [output] = await site.run(WORKSPACE, [shell(`touch new ../b/new ${site.cwd}/new; cat ../b/x`)], more);
    expect(output).not.toMatch(/SIBLING/);
    expect([".state/heddle/worktrees/a/new", ".state/heddle/worktrees/b/new", "work/new"].map(site.has)).toEqual([
      true,
      false,
      false,
    ]);
  });
});
