// Real tools in the default sandbox.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { call, patch, shell as quickShell, READ_ONLY, WORKSPACE } from "./rig.ts";
import { PNG, read } from "./support.ts";
import { copyNpm, kit, openSiteAs, USERS } from "./users.ts";

const shell = (cmd: string, options = {}) => quickShell(cmd, { yield_time_ms: 30_000, ...options });
const IDENTITY = { ".gitconfig": "[user]\nname = Me\nemail = me@example.invalid" };
const SERVER =
  'require("http").createServer((_, res) => res.end("served")).listen(8123, "127.0.0.1", () => console.log("up"))';
const serve = () => shell(`(${kit}/node -e '${SERVER}' &) | head -n 1`);
const fetchIt = () =>
  shell(`${kit}/node -e 'fetch("http://127.0.0.1:8123").then((res) => res.text()).then(console.log)'`);

describe.each(USERS)("as uid %i", (uid) => {
  const openSite = (files = {}, ground?: string) => openSiteAs(uid, files, ground);

  test("a server that one command leaves running answers the next, also once the sandbox has been rebuilt", async () => {
    const site = openSite();
    const outputs = await site.run(WORKSPACE, [
      serve(),
      fetchIt(),
      shell("mkdir .codex"),
      shell("touch .codex/x"),
      fetchIt(),
    ]);
    expect([outputs[1], outputs[3], outputs[4]].join()).toMatch(/served[\s\S]*Read-only[\s\S]*served/);
    expect((await site.run(WORKSPACE, [fetchIt()]))[0]).toMatch(/ECONNREFUSED/);
  });

  test("Python's pools work, or where the kernel cannot tell sockets apart those that need none", async () => {
    const script = (method: string) => `import multiprocessing as m
if __name__ == "__main__":
    with m.get_context("${method}").Pool(2) as pool: print(sum(pool.map(abs, [-40, -2])))`;
    const site = openSite({ "work/fork.py": script("fork"), "work/server.py": script("forkserver") });
    const landlock = shell(`perl -e 'print "ABI ", syscall(444, 0, 0, 1)'`);
    const [forked, served, version] = await site.run(WORKSPACE, [
      shell("python3 fork.py"),
      shell("python3 server.py"),
      landlock,
    ]);
    expect(forked).toMatch(/\n42\n/);
    expect(served).toMatch(Number(version.split("ABI ")[1]) >= 9 ? /\n42\n/ : /PermissionError/);
  });

  test("npm installs from a registry that is the only allowed host", async () => {
    const site = openSite({
      "package/package.json": '{"name":"dep","version":"1.0.0"}',
      "package/index.js": "module.exports = 42",
      "work/package.json": "{}",
    });
    const tarball = execFileSync("tar", ["cz", "package"], { cwd: site.root });
    const registry = createServer((req, res) => {
      const version = { name: "dep", version: "1.0.0", dist: { tarball: `http://${req.headers.host}/dep.tgz` } };
      res.end(
        req.url === "/dep.tgz"
          ? tarball
          : JSON.stringify({ name: "dep", "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": version } }),
      );
    });
    await once(registry.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void registry.close().closeAllConnections());
    const npm = copyNpm();
    site.env.PATH = `${kit}:${site.env.PATH}`;
    const network = [{ allow: ["127.0.0.1"], deny: [], limited: false, allowLocal: false }];
    const install = (host: string) =>
      shell(
        `node ${npm} install dep --no-audit --no-update-notifier --registry http://${host}:${(registry.address() as any).port} && node -p 'require("dep")'`,
      );
    const outputs = await site.run(
      { ...WORKSPACE, networkAccess: true },
      [install("127.0.0.2"), install("127.0.0.1")],
      { sandbox: { network } },
    );
    expect(outputs.join()).toMatch(/127.0.0.2.*was refused[\s\S]*added 1 package[\s\S]*\n42\n/);
    expect(site.has(".npm")).toBe(false);
  });

  test("make and a C compiler build a program that runs, and files move between folders", async () => {
    const site = openSite({
      "work/Makefile": "out/a: a.c\n\tmkdir out && cc a.c && ln a.out out/a",
      "work/a.c": "int main() { return 42; }",
    });
    expect((await site.run(WORKSPACE, [shell("make && out/a")]))[0]).toMatch(/code 42/);
  });

  test("a thread commits, under the user's name, to a repository that it has made, also after a reload", async () => {
    const site = openSite(IDENTITY);
    const commit = (name: string) =>
      shell(`cd app && echo > ${name} && git add . && git commit -qm ${name} && git log --format='%an %s'`);
    expect((await site.run(WORKSPACE, [shell("git init -q app"), commit("one")]))[1]).toMatch(/Me one/);
    expect((await site.run(WORKSPACE, [commit("two")]))[0]).toMatch(/Me two/);
    expect((await site.run(WORKSPACE, [commit("three")], { sessionId: "other" }))[0]).toMatch(/Read-only/);
    const opened = { ...WORKSPACE, writableRoots: [join(site.cwd, "app/.git")] };
    expect((await site.run(opened, [commit("four")], { sessionId: "other" }))[0]).toMatch(/Me four/);
  });

  test.each(["/var/tmp", "/tmp"])(
    "commands, patches and images share one /tmp, with a workspace under %s",
    async (ground) => {
      const site = openSite({ "work/a.png": PNG }, ground);
      const name = `/tmp/${site.root.split("/").at(-1)}-own`;
      const outputs = await site.run(READ_ONLY, [
        patch(`*** Add File: ${name}/x`, "+patched"),
        shell(
          `cat ${name}/x; cp a.png ${name}; mkdir -p "$XDG_CACHE_HOME/a/b" && chmod -R a-w "$XDG_CACHE_HOME" && echo cached`,
        ),
        call("view_image", { path: `${name}/a.png` }),
      ]);
      expect(outputs.slice(1).join()).toMatch(/patched\ncached\n,data:image/);
      expect([fs.existsSync(name), fs.readdirSync(join(site.home, "tmp"))]).toEqual([false, []]);
    },
  );

  test("the login profile is read once, with its functions, and no state passes between commands", async () => {
    const site = openSite({ ".profile": "echo noise; export STAMP=$RANDOM$RANDOM; greet() { echo hello-$1; }" });
    const steps = [
      shell("echo $STAMP; export STAMP=changed; cd /", { login: true }),
      shell("echo $STAMP; pwd; greet you", { login: true }),
    ];
    const [first, second] = (await site.run(WORKSPACE, steps)).map((output) => output.split("Output:\n")[1]);
    expect(first).toMatch(/^\d+\n$/);
    expect(second).toBe(`${first}${site.cwd}\nhello-you\n`);
  });

  test("allow_login_shell = false keeps the profile from every command", async () => {
    const site = openSite({ ".profile": "export FROM_PROFILE=yes" });
    const steps = [call("exec_command", { cmd: "echo [$FROM_PROFILE]" }), shell("true", { login: true })];
    expect((await site.run(WORKSPACE, steps, { sandbox: { allowLoginShell: false } })).join()).toMatch(
      /\[\][\s\S]*allow_login_shell/,
    );
  });

  test("a terminal has a size, and takes input", async () => {
    const [output] = await openSite().run(WORKSPACE, [shell("stty size; tty; echo err > /dev/stderr", { tty: true })]);
    expect(output).toMatch(/40 120\r\n\/dev\/pts\/\d+\r\nerr/);
  });

  // Each is bounded by itself, so that a sandbox which failed to end it would harm nothing.
  test.each([
    ["40 processes", "perl -e 'for (1..200) { my $pid = fork; last if defined $pid && !$pid } sleep 25'"],
    ["100 MB of memory", `perl -e 'my $size = 200e6; my $text = "x" x $size; sleep 25'`],
  ])("a command that goes over %s is ended and told so, and the thread's server lives on", async (limit, greedy) => {
    const site = openSite();
    const outputs = await site.run(WORKSPACE, [serve(), shell(greedy), fetchIt()], {
      sandbox: { maxProcesses: 40, maxMemoryMb: 100 },
    });
    expect(outputs[1]).toMatch(new RegExp(`code 137[\\s\\S]*was ended.*limit of ${limit}`));
    expect(outputs[2]).toMatch(/served/);
  });

  test("a dotenv file's secrets work for programs, and are masked for the model", async () => {
    const secret = "sk-live-0123456789abcdefghij";
    const site = openSite({
      "work/app/.env": `\uFEFFAPI_KEY="${secret}"\r\nSHORT_KEY=abc\r\nDB=postgres://me:hunter2@db/app\r\n`,
    });
    const outputs = await site.run(WORKSPACE, [
      shell("grep -r = .; head -c 30 app/.env; echo; grep -c sk-live- app/.env; mv app/.env renamed"),
      shell("cat renamed"),
      patch("*** Add File: renamed", "+API_KEY=[masked API_KEY]"),
    ]);
    expect(outputs[0]).toMatch(
      /API_KEY="\[masked API_KEY\]"[\s\S]*SHORT_KEY=abc[\s\S]*me:\[masked DB\]@db[\s\S]*\n1\n/,
    );
    expect(outputs.join()).not.toMatch(/0123456|hunter2/);
    expect([outputs[2], read(site.cwd, "renamed")]).toEqual([
      expect.stringContaining("stands for a secret"),
      expect.stringContaining(secret),
    ]);
  });
});
