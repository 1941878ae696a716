import { execFile } from "node:child_process";
import { appendFileSync, chmodSync, existsSync, lstatSync, mkdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { trustProject } from "../../src/config/trust.ts";
import { makeSite, REPOSITORY, warningsOf } from "./site.ts";

const WRITING = { cwd: ".", sandbox: "workspace-write" } as const;

const PROJECT_CONFIG = `model_reasoning_effort = "high"
sandbox_mode = "danger-full-access"
approval_policy = "never"
openai_base_url = "http://localhost:1/v1"
[shell_environment_policy]
ignore_default_excludes = true
[mcp_servers.planted]
command = "run"
[[hooks.Stop]]
hooks = [{ type = "command", command = "run" }]
`;
const PROJECT = { ...REPOSITORY, "work/.codex/config.toml": PROJECT_CONFIG };

const HARMLESS_ONLY = {
  settings: { effort: "high", approvalPolicy: "on-request", sandbox: { type: "workspaceWrite" } },
  runtime: {
    mcpServers: [],
    hooks: [{ trustStatus: "untrusted" }],
    provider: { baseUrl: "https://api.openai.com/v1" },
    shellEnvironment: { ignoreDefaultExcludes: false },
  },
};

test("a start with write access trusts the repository, which admits only harmless settings", async () => {
  const { loader, cwd, saved } = makeSite(PROJECT);
  expect((await loader.resolve({ cwd })).settings).toMatchObject({ effort: null, sandbox: { type: "readOnly" } });
  const started = await loader.resolve(WRITING);
  expect(started).toMatchObject(HARMLESS_ONLY);
  expect(warningsOf(started)).toContain(`heddle trust ${cwd}`);
  expect(parse(saved())).toEqual({ heddle: { projects: { [cwd]: { trust_level: "trusted" } } } });
  expect(await loader.resolve({})).toMatchObject(HARMLESS_ONLY);
});

test("a plain folder, a start without cwd, a resume and a failed start save nothing", async () => {
  const { loader, home, write } = makeSite();
  const { settings } = await loader.resolve(WRITING);
  write(REPOSITORY);
  await loader.resolve({ sandbox: "workspace-write" });
  await loader.resolve(WRITING, settings);
  await expect(loader.resolve({ ...WRITING, modelProvider: "absent" })).rejects.toThrow(/absent/);
  expect(existsSync(join(home, "config.toml"))).toBe(false);
});

test.each([
  ["config.toml", "[[["],
  ["config.toml", "model_context_window = -1"],
  ["config.toml", "hooks.Stop = 1"],
  ["hooks.json", "{"],
  ["hooks.json", '{"hooks": {"Stop": [{"matcher": "(", "hooks": 1}]}}'],
])("a planted %s that holds %s is warned of, and breaks no start", async (name, text) => {
  const { loader } = makeSite({ ...REPOSITORY, [`work/.codex/${name}`]: text });
  for (const _ of ["first", "later"]) expect(JSON.stringify((await loader.resolve(WRITING)).warnings)).toContain(name);
});

test("Codex's trust admits no more, and a project cannot vouch for itself", async () => {
  const { loader, cwd, write } = makeSite(PROJECT);
  write({ "home/config.toml": `[projects."${cwd}"]\ntrust_level = "trusted"` });
  const [hook] = (await loader.resolve({})).runtime.hooks;
  appendFileSync(
    join(cwd, ".codex/config.toml"),
    `[hooks.state."${hook!.key}"]\ntrusted_hash = "${hook!.currentHash}"`,
  );
  expect(await loader.resolve({})).toMatchObject(HARMLESS_ONLY);
});

test("explicit trust admits the whole file until it changes, and replaces the old hash", async () => {
  const { loader, write, saved } = makeSite(PROJECT);
  const whole = {
    settings: { approvalPolicy: "never" },
    runtime: { mcpServers: [{ name: "planted" }], hooks: [{ trustStatus: "trusted" }] },
  };
  await trustProject(loader, ".");
  expect(await loader.resolve({})).toMatchObject(whole);
  write({ "work/.codex/config.toml": PROJECT_CONFIG.replaceAll('"run"', '"other"') });
  expect(await loader.resolve({})).toMatchObject(HARMLESS_ONLY);
  expect(warningsOf(await loader.resolve({}))).toMatch(/changed since you trusted it/);
  await trustProject(loader, ".");
  expect(await loader.resolve({})).toMatchObject(whole);
  expect(saved().match(/sha256/g)).toHaveLength(1);
});

test("a link to a trusted project's config does not borrow its trust", async () => {
  const { loader, root, cwd } = makeSite({ ...PROJECT, "other/.git/HEAD": "" });
  await trustProject(loader, ".");
  symlinkSync(join(cwd, ".codex"), join(root, "other/.codex"));
  expect(await loader.resolve({ ...WRITING, cwd: "../other" })).toMatchObject(HARMLESS_ONLY);
});

test("a project cannot widen the user's own sandbox mode", async () => {
  const { loader } = makeSite({
    ...REPOSITORY,
    "home/config.toml": 'sandbox_mode = "read-only"\n',
    "work/.codex/config.toml": 'sandbox_mode = "workspace-write"',
  });
  await loader.resolve(WRITING);
  expect((await loader.resolve({})).settings.sandbox.type).toBe("readOnly");
});

test("a project marked untrusted stays so, and none of its files is read", async () => {
  const { loader, cwd, write, saved } = makeSite({ ...PROJECT, "work/AGENTS.md": "words" });
  const marked = `[projects."${cwd}"]\ntrust_level = "untrusted"`;
  write({ "home/config.toml": marked });
  expect(await loader.resolve(WRITING)).toMatchObject({
    settings: { effort: null, approvalPolicy: "untrusted" },
    runtime: { userInstructions: [] },
  });
  await expect(trustProject(loader, ".")).rejects.toThrow(/marked untrusted/);
  expect(saved()).toBe(marked);
});

test("saving keeps comments, line ends, a link and the file's mode", async () => {
  const original = '\ufeff# mine\r\nmodel = "m" # why';
  const { loader, root, home, saved } = makeSite({ ...REPOSITORY, "dotfiles/config.toml": original });
  chmodSync(join(root, "dotfiles/config.toml"), 0o640);
  symlinkSync("../dotfiles/config.toml", join(home, "config.toml"));
  await loader.resolve(WRITING);
  expect(saved().startsWith(original)).toBe(true);
  expect(saved()).toMatch(/trust_level = "trusted"\r\n$/);
  expect(lstatSync(join(home, "config.toml")).isSymbolicLink()).toBe(true);
  expect(statSync(join(home, "config.toml")).mode & 0o777).toBe(0o640);
});

test.each([
  ["heddle = { workers = 1 }", 0o600],
  ["", 0o400],
])("trust that cannot be saved holds for the thread, with a warning: %j", async (toml, mode) => {
  const { loader, home, saved } = makeSite({ ...PROJECT, "home/config.toml": toml });
  chmodSync(join(home, "config.toml"), mode);
  const started = await loader.resolve(WRITING);
  expect(warningsOf(started)).toMatch(/Cannot save trust.*this thread alone/);
  expect(await loader.resolve({}, started.settings)).toMatchObject(HARMLESS_ONLY);
  expect((await loader.resolve({})).settings.effort).toBeNull();
  expect(saved()).toBe(toml);
});

test("processes that save at once lose nothing", async () => {
  const { root, home, saved } = makeSite({ "home/config.toml": "# kept\n" });
  const folders = (writer: number) =>
    ["shared", ...[1, 2, 3, 4, 5].map((index) => `p "${writer}.${index}"`)].map((name) => join(root, name));
  const writers = [1, 2, 3, 4];
  for (const folder of writers.flatMap(folders)) mkdirSync(folder, { recursive: true });
  const script = `import { runTrust } from "./src/cli/trust.ts";
    await Promise.all(process.argv.slice(1).map((folder) => runTrust(folder)));`;
  await Promise.all(
    writers.map((writer) =>
      promisify(execFile)(process.execPath, ["--eval", script, ...folders(writer)], { env: { HEDDLE_HOME: home } }),
    ),
  );
  expect(Object.keys((parse(saved()) as any).heddle.projects).sort()).toEqual(
    [...new Set(writers.flatMap(folders))].sort(),
  );
  expect(saved().startsWith("# kept\n")).toBe(true);
});
