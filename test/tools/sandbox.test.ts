// What a sandbox keeps a command from.
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { buildPolicy, readAllPolicy } from "../../src/environment/local/sandbox/build-policy.ts";
import { checkSandbox } from "../../src/environment/local/sandbox/check-sandbox.ts";
import { confine } from "../../src/environment/local/sandbox/sandbox.ts";
import { runToEnd } from "../../src/environment/run-to-end.ts";
import { call, FULL_ACCESS, patch, READ_ONLY, settingsOf, shell, WORKSPACE } from "./rig.ts";
import { openLauncher, PNG, read, scratchFolder, writeFiles } from "./support.ts";
import { kit, NEUTRAL_GROUND, openSiteAs, USERS } from "./users.ts";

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

test("where the kernel cannot tell unix sockets apart, none can be made, but stream pairs work", async () => {
  const launcher = openLauncher();
  const script =
    "print socket(A, 1, 1, 0) ? 1 : 0, socketpair(B, C, 1, 2, 0) ? 1 : 0, socketpair(D, E, 1, 1, 0) ? 1 : 0";
  const terms = {
    owner: "a",
    ownNetwork: true,
    unixSockets: "none",
    limits: { maxProcesses: 9, maxMemoryMb: 99 },
  } as const;
  const spec = confine(readAllPolicy("/nonexistent"), terms, {
    command: "/usr/bin/perl",
    args: ["-e", script],
    cwd: "/",
    env: {},
  });
  const { stdout } = await runToEnd((listeners) => launcher.spawn(spec, listeners), {
    timeoutMs: 20_000,
    maxOutputBytes: 99,
  });
  expect(stdout.toString()).toBe("001");
});

test("no command starts in a sandbox whose mount was swapped for another while it was built", async () => {
  const [launcher, root] = [openLauncher(), scratchFolder(NEUTRAL_GROUND)];
  writeFiles(root, { "work/.codex/a": "", "private/key": "" });
  const policy = buildPolicy({ home: "/nonexistent", settings: settingsOf(join(root, "work")) });
  const terms = {
    owner: "a",
    ownNetwork: true,
    unixSockets: "own",
    limits: { maxProcesses: 9, maxMemoryMb: 99 },
  } as const;
  const spec = confine(policy, terms, { command: "/bin/ls", args: [".codex"], cwd: join(root, "work"), env: {} });
  fs.renameSync(join(root, "work/.codex"), join(root, "old"));
  fs.renameSync(join(root, "private"), join(root, "work/.codex"));
  const { stdout, error } = await runToEnd((listeners) => launcher.spawn(spec, listeners), {
    timeoutMs: 20_000,
    maxOutputBytes: 99,
  });
  expect([stdout.toString(), error]).toEqual(["", expect.stringContaining("was replaced")]);
});

describe.each(USERS)("as uid %i", (uid) => {
  const openSite = (files = {}, ground = NEUTRAL_GROUND) => openSiteAs(uid, files, ground);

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
    expect(output).toMatch(new RegExp(`^${uid}$`, "m"));
    expect(output.includes("OUTSIDE")).toBe(sandbox === FULL_ACCESS);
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

  test("a host's unix socket is out of reach even with network, by path or by abstract name", async () => {
    const site = openSite();
    const path = await listen({ path: join(site.cwd, "host.sock") });
    await listen({ path: `\0${path}` });
    const dial = (name) =>
      node(`require("net").connect("${name}").on("error", (e) => console.log(e.code)).pipe(process.stdout)`);
    const steps = [dial(path), dial(`\\0${path}`)];
    for (const output of await site.run({ ...WORKSPACE, networkAccess: true }, steps))
      expect(output).toMatch(/EPERM|EACCES/);
    for (const output of await site.run(FULL_ACCESS, steps)) expect(output).toMatch(/PONG/);
  });

  test("a repository at any depth is read-only, also to a command that locks or moves the folder above it", async () => {
    const site = openSite({ "work/lib/deep/.git/HEAD": "old", "work/lib/.agents/x": "old" });
    await site.run(WORKSPACE, [shell("rm -rf lib/deep/.git lib/.agents; mv lib node_modules; chmod 0 lib")]);
    await site.run(WORKSPACE, [shell("chmod 755 lib; rm -rf lib/deep/.git")]);
    fs.chmodSync(join(site.cwd, "lib"), 0o755);
    expect([read(site.cwd, "lib/deep/.git/HEAD"), read(site.cwd, "lib/.agents/x")]).toEqual(["old", "old"]);
  });

  test("a command reads its repository and its toolchains, and not the rest of the home or another project", async () => {
    const site = openSite({
      "work/.git/HEAD": "",
      "work/README": "IN_REPOSITORY\n",
      "work/sub/x": "",
      "other/.env": "PRIVATE",
      "other/bin/x": "",
      "notes.txt": "PRIVATE",
      ".local/share/mail/inbox": "PRIVATE",
      ".gitconfig": '[user]\nname = Me\n[http]\nextraHeader = "PRIVATE"',
      ".tool/lib/data": "IN_TOOLCHAIN\n",
      ".tool/bin/tool": '#!/bin/sh\ncat "$HOME/.tool/lib/data"',
      ".local/share/pipx/venvs/a/bin/linked": "#!/bin/sh\necho LINKED",
      ".local/bin/x": "",
      ".profile":
        'PATH="$HOME/.tool/bin:$HOME/.local/bin:$HOME/other/bin:$HOME:$PATH"; export OTHER_ROOT="$HOME/other"',
    });
    for (const program of [".tool/bin/tool", ".local/share/pipx/venvs/a/bin/linked"])
      fs.chmodSync(join(site.root, program), 0o755);
    fs.symlinkSync("../share/pipx/venvs/a/bin/linked", join(site.root, ".local/bin/linked"));
    site.cwd = join(site.cwd, "sub");
    const steps = [shell("cat ../README; tool; linked; git config -l; grep -rs PRIVATE ~", { login: true })];
    const [usual] = await site.run(WORKSPACE, steps);
    expect(usual).toMatch(/IN_REPOSITORY\nIN_TOOLCHAIN\nLINKED\n[\s\S]*user.name=Me/);
    expect(usual).not.toMatch(/PRIVATE/);
    const [added] = await site.run(WORKSPACE, steps, { sandbox: { read: [join(site.root, "notes.txt")] } });
    expect(added.match(/PRIVATE/g)).toHaveLength(1);
    expect((await site.run(WORKSPACE, steps, { sandbox: { read: ["/"] } }))[0]).toMatch(/other\/.env:PRIVATE/);
  });

  test.each(["work", "clone"])("a link on PATH that lies in the project %s shows nothing", async (project) => {
    const site = openSite({
      "clone/.git/HEAD": "",
      "notes/.bin/a": "PRIVATE",
      ".mail/bin/tool": "PRIVATE",
      [`${project}/.venv/bin/a`]: "",
    });
    fs.chmodSync(join(site.root, ".mail/bin/tool"), 0o755);
    fs.symlinkSync("../notes", join(site.root, project, "node_modules"));
    fs.symlinkSync(join(site.root, ".mail/bin/tool"), join(site.root, project, ".venv/bin/tool"));
    site.env.PATH += `:${site.root}/${project}/node_modules/.bin:${site.root}/${project}/.venv/bin`;
    expect((await site.run(WORKSPACE, [shell("grep -rs PRIVATE ~; echo ran")]))[0]).toMatch(/Output:\nran/);
  });

  test("a planted .git file does not bring another repository into view", async () => {
    const site = openSite({
      "other/.git/HEAD": "PRIVATE",
      "other/.git/worktrees/a/commondir": "../..",
      "other/.git/worktrees/a/gitdir": "/elsewhere/.git",
    });
    const plant = (gitDir: string) => [
      shell(`echo 'gitdir: ../other/${gitDir}' > .git`),
      shell("cat .git ../other/.git/HEAD"),
    ];
    for (const gitDir of [".git", ".git/worktrees/a"]) {
      expect((await site.run(WORKSPACE, plant(gitDir)))[1]).toMatch(/gitdir[\s\S]*No such file/);
      fs.rmSync(join(site.cwd, ".git"));
    }
  });

  test.each([NEUTRAL_GROUND, "/tmp"])("exclude_slash_tmp shuts /tmp but not a workspace under %s", async (ground) => {
    const site = openSite({}, ground);
    const [output] = await site.run({ ...WORKSPACE, excludeSlashTmp: true }, [shell("touch made /tmp/stray")]);
    expect(output).toMatch(/stray.*Read-only file system/);
    expect(site.has("work/made")).toBe(true);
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

  test.each(["echo 'gitdir: .' > .git", "ln -s . .codex", "ln -s .git .git", "mkfifo .agents", "mkdir -m 0 .git"])(
    "after `%s` the workspace can still be written, also by a later thread",
    async (plant) => {
      const site = openSite();
      await site.run(WORKSPACE, [shell(plant), shell("touch now")]);
      await site.run(WORKSPACE, [shell("touch later")], { sessionId: "other" });
      expect(["work/now", "work/later"].map(site.has)).toEqual([true, true]);
    },
  );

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
    for (const output of outputs.slice(1, 4)) expect(output).toMatch(/sandbox hides/);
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
    expect((await openSite().run(READ_ONLY, [shell(script)]))[0]).toMatch(/CapEff:\s+0+\nsealed\n\/tmp\//);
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
