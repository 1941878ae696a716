import { execFileSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { readGitInfo } from "../../src/config/git-info.ts";
import { readAccount } from "../../src/config/queries/account.ts";
import { readConfig } from "../../src/config/queries/config.ts";
import { listHooks } from "../../src/config/queries/hooks.ts";
import { listModels } from "../../src/config/queries/models.ts";
import { listPermissionProfiles } from "../../src/config/queries/permission-profiles.ts";
import { listSkills } from "../../src/config/queries/skills.ts";
import { makeSite, REPOSITORY, warningsOf, withConfig } from "./site.ts";

const skill = (name: string) => `---\nname: ${name}\ndescription: About ${name}.\n---\nBody`;

test("AGENTS.md files come from the home, then from the repository's root down to cwd", async () => {
  const { loader } = makeSite({
    ...REPOSITORY,
    "home/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]',
    "AGENTS.md": "above",
    "home/AGENTS.md": "home",
    "work/AGENTS.md": "\ufeffroot\r\n",
    "work/a/AGENTS.md": "hidden",
    "work/a/AGENTS.override.md": "override",
    "work/a/b/AGENTS.md": " \n",
    "work/a/b/TEAM.md": "fallback",
    "work/a/b/c/AGENTS.md": "below",
  });
  const textsOf = async (request: object) =>
    (await loader.resolve({ cwd: "a/b", ...request })).runtime.userInstructions.map(({ text }) => text);
  expect(await textsOf({})).toEqual(["home", "root\n", "override", "fallback"]);
  expect(await textsOf({ config: { project_doc_max_bytes: 9 } })).toEqual(["home", "root\n", "over"]);
  expect(await textsOf({ environments: [] })).toEqual(["home"]);
});

test("an AGENTS.md that links to a secret, or is a pipe, is not read", async () => {
  const { loader, root, cwd } = makeSite({ id_rsa: "secret" });
  symlinkSync(join(root, "id_rsa"), join(cwd, "AGENTS.md"));
  execFileSync("mkfifo", [join(cwd, "AGENTS.override.md")]);
  const resolved = await loader.resolve({});
  expect(resolved.runtime.userInstructions).toEqual([]);
  expect(warningsOf(resolved)).toMatch(/links to .*id_rsa/);
});

test("skills are found in every root, and a broken or disabled one hides no other", async () => {
  const { loader, root, write } = makeSite({
    "home/config.toml": '[[skills.config]]\npath = "skills/off/SKILL.md"\nenabled = false',
    "home/skills/off/SKILL.md": skill("off"),
    "home/skills/group/brew/SKILL.md": `\ufeff${skill("brew").replaceAll("\n", "\r\n")}`,
    "home/skills/broken/SKILL.md": "No front matter.",
    "work/.agents/skills/unnamed/SKILL.md": "---\ndescription: >\n  Two\n  lines.\n---\n",
    "extra/chosen/SKILL.md": skill("chosen"),
  });
  const location = { type: "environment", environmentId: "local", path: join(root, "extra") } as const;
  const namesOf = async (request = {}) => (await loader.resolve(request)).runtime.skills.map(({ name }) => name).sort();
  expect(await namesOf({ selectedCapabilityRoots: [{ id: "x", location }] })).toEqual(["brew", "chosen", "unnamed"]);
  expect(await namesOf({ config: { "skills.config": [{ name: "brew", enabled: false }] } })).toEqual(["unnamed"]);
  expect((await listSkills(loader, {})).data[0]).toMatchObject({
    skills: [
      { description: "Two lines.", scope: "repo" },
      { name: "off", enabled: false },
      { name: "brew", scope: "user" },
    ],
    errors: [{ path: expect.stringContaining("broken") }],
  });
  expect(await namesOf()).toEqual(["brew", "unnamed"]);
  write({ "home/skills/group/late/SKILL.md": skill("late") });
  expect(await namesOf()).toEqual(["brew", "late", "unnamed"]);
});

test("hooks have the keys and hashes that Codex 0.177.4 gives them, and are trusted by hash", async () => {
  const hooks = `[[hooks.PreToolUse]]\nmatcher = "Bash"\nhooks = [{ type = "command", command = "echo" }]
    [[hooks.Stop]]\nmatcher = "x"\nhooks = [{ type = "command", command = "echo", timeout = 5, statusMessage = "hi" }]
    [[hooks.PreCompact]]\nhooks = []\n`;
  const { loader, home, write } = withConfig(hooks);
  const list = async () => (await listHooks(loader, {})).data[0]!;
  const key = `${home}/config.toml:pre_tool_use:0:0`;
  const currentHash = "sha256:61f0a1771db519d230b58b18f32d52e262c37f88cda12f3c6f190b9c17fb157a";
  expect(await list()).toMatchObject({
    hooks: [
      { key, currentHash, eventName: "preToolUse", trustStatus: "untrusted" },
      { currentHash: "sha256:74fcff0b1f9c18d5233619adb669947d9ccacbd6d6294ac04c2d70d68bdf235f", matcher: null },
    ],
    warnings: [expect.stringContaining("PreCompact")],
  });
  const remedy = String((await loader.resolve({})).warnings[1]!.params.details).replace(/.*\n/, "");
  write({ "home/config.toml": hooks + remedy });
  expect((await list()).hooks[0]!.trustStatus).toBe("trusted");
  write({ "home/config.toml": hooks.replace("echo", "other") + remedy });
  expect((await list()).hooks[0]!.trustStatus).toBe("modified");
});

test("MCP servers are read, and every variable that holds a secret is named", async () => {
  const { loader, cwd } = withConfig(`heddle.mcp.shared = ["local"]
    mcp_servers.local = { command = "run", tool_timeout_sec = 1.5, env_vars = ["A", { name = "B" }] }
    mcp_servers.remote = { url = "https://example.com/mcp", bearer_token_env_var = "REMOTE" }
    mcp_servers.off = { command = "run", enabled = false }
    model_providers.own = { base_url = "https://example.com", env_key = "OWN", env_http_headers = { x = "HEADER" } }`);
  const { mcpServers, shellEnvironment } = (await loader.resolve({})).runtime;
  expect(mcpServers).toMatchObject([
    { shared: true, toolTimeoutMs: 1500, transport: { type: "stdio", cwd, envVars: ["A", "B"] } },
    { shared: false, transport: { type: "http" } },
  ]);
  expect(shellEnvironment.secretNames).toEqual(expect.arrayContaining(["OPENAI_API_KEY", "REMOTE", "OWN", "HEADER"]));
});

test("agent limits and roles come from Heddle's tables and from Codex's", async () => {
  const { loader } = makeSite({
    "home/config.toml": `[agents]\nmax_threads = 5\nscout = { description = "Looks.", config_file = "agents/scout.toml" }
      [heddle.agents]\nmax_depth = 2\nroles.scout.dedicated_worker = true`,
    "home/agents/scout.toml": 'model = "small"\ndeveloper_instructions = "Look."',
  });
  expect((await loader.resolve({})).runtime.agents).toMatchObject({
    maxThreads: 5,
    maxDepth: 2,
    roles: { scout: { description: "Looks.", model: "small", instructions: "Look.", dedicatedWorker: true } },
  });
  const config = { "features.multi_agent_v2.max_concurrent_threads_per_session": 3 };
  expect((await loader.resolve({ config })).runtime.agents.maxThreads).toBe(2);
});

test("config/read shows values with their layers, and no secret", () => {
  const { loader } = withConfig(
    `model = "home"
    model_providers.own = { base_url = "https://u:SECRET@example.com?k=SECRET", experimental_bearer_token = "SECRET", http_headers = { a = "SECRET" } }
    mcp_servers.a = { command = "run", args = ["SECRET"], env = { A = "SECRET" } }`,
    { overrides: ["model=flag"] },
  );
  const view = readConfig(loader, { includeLayers: true });
  expect(view).toMatchObject({
    config: { model: "flag", sandbox_mode: null },
    origins: { model: { name: { type: "sessionFlags" } } },
    layers: [{ config: { model: "flag" } }, { config: { model: "home" } }],
  });
  expect(JSON.stringify(view)).not.toContain("SECRET");
});

test("models, profiles and the account are listed as they really are", () => {
  const { loader } = withConfig('model = "mine"\n[permissions.narrow]\nfilesystem.":unknown" = "read"');
  const first = listModels(loader, { limit: 1 });
  expect(first.data).toMatchObject([{ id: "mine", isDefault: true }]);
  expect(listModels(loader, { cursor: first.nextCursor }).data.map(({ id }) => id)).toContain("gpt-5.5");
  expect(() => listModels(loader, { cursor: "x" })).toThrow(/invalid cursor/);
  expect(listPermissionProfiles(loader, {}).data.map(({ allowed }) => allowed)).toEqual([true, true, true, false]);
  for (const name of ["OPENAI_API_KEY", "CODEX_API_KEY"]) vi.stubEnv(name, "");
  expect(readAccount(loader).account).toBeNull();
  vi.stubEnv("OPENAI_API_KEY", "key");
  expect(readAccount(loader).account).toEqual({ type: "apiKey" });
});

test("git info agrees with git for loose and packed refs and worktrees, without credentials", () => {
  const { root, cwd } = makeSite();
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd, stdio: "pipe" })
      .toString()
      .trim();
  expect(readGitInfo(cwd)).toBeNull();
  git("init", "-b", "feature/x");
  git("remote", "add", "origin", "https://user:token@example.com/r.git");
  git("commit", "--allow-empty", "-m", "one");
  const info = { sha: git("rev-parse", "HEAD"), branch: "feature/x", originUrl: "https://example.com/r.git" };
  expect(readGitInfo(join(cwd, "absent"))).toEqual(info);
  git("pack-refs", "--all");
  expect(readGitInfo(cwd)).toEqual(info);
  git("worktree", "add", "--detach", "../tree");
  expect(readGitInfo(join(root, "tree"))).toEqual({ ...info, branch: null });
});
