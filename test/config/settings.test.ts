import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { ConfigLoader } from "../../src/config/config-loader.ts";
import { makeSite, REPOSITORY, warningsOf, withConfig } from "./site.ts";

describe("layers", () => {
  test("with no config, a thread is read-only and talks to OpenAI", async () => {
    const { loader, cwd } = makeSite();
    vi.stubEnv("CODEX_API_KEY", "");
    const { settings, runtime, warnings } = await loader.resolve({});
    expect(settings).toMatchObject({
      cwd,
      workspaceRoots: [cwd],
      approvalPolicy: "on-request",
      sandbox: { type: "readOnly" },
    });
    expect(runtime).toMatchObject({ provider: { id: "openai", envKey: "OPENAI_API_KEY" } });
    expect(warnings).toEqual([]);
    vi.stubEnv("CODEX_API_KEY", "key");
    expect((await loader.resolve({})).runtime.provider.envKey).toBe("CODEX_API_KEY");
  });

  test("each layer outranks the one before it", async () => {
    const { home, cwd, write } = makeSite({
      ...REPOSITORY,
      "home/config.toml": 'model = "home"',
      "home/fast.config.toml": 'model = "profile"',
    });
    const modelOf = async (sources: object, request = {}) =>
      (await new ConfigLoader({ home, cwd, ...sources }).resolve({ cwd, sandbox: "workspace-write", ...request }))
        .settings.model;
    const flags = { profile: "fast", overrides: ["model=flag"] };
    expect(await modelOf({})).toBe("home");
    expect(await modelOf({ profile: "fast" })).toBe("profile");
    write({ "work/.codex/config.toml": 'model = "project"' });
    expect(await modelOf({ profile: "fast" })).toBe("project");
    expect(await modelOf(flags)).toBe("flag");
    expect(await modelOf(flags, { config: { model: "thread" } })).toBe("thread");
    expect(await modelOf(flags, { config: { model: "thread" }, model: "typed" })).toBe("typed");
    await expect(modelOf({ profile: "absent" })).rejects.toThrow(/failed to load configuration.*absent/);
  });

  test("a profile that a resume asks for outranks the overrides that were stored before it", async () => {
    const { loader } = withConfig('[profiles.safe]\nsandbox_mode = "read-only"\nagents.max_depth = 1');
    const config = { model: "mine", sandbox_mode: "danger-full-access", agents: { max_depth: 3, max_threads: 2 } };
    const { settings: stored } = await loader.resolve({ config });
    const { settings } = await loader.resolve({ config: { profile: "safe" } }, stored);
    expect(settings.sandbox.type).toBe("readOnly");
    expect(settings.configOverrides).toEqual({ profile: "safe", model: "mine", agents: { max_threads: 2 } });
  });

  test("dotted, quoted and nested keys merge, and cannot reach a prototype", async () => {
    const { loader } = makeSite(
      {},
      { overrides: ['mcp_servers."a.b".command=run it', 'mcp_servers."a.b".args=["x=1"]'] },
    );
    const config = {
      mcp_servers: { "a.b": { required: true } },
      "__proto__.polluted": 1,
      "constructor.prototype.polluted": 1,
    };
    const { runtime } = await loader.resolve({ config });
    expect(runtime.mcpServers).toMatchObject([
      { name: "a.b", required: true, transport: { command: "run it", args: ["x=1"] } },
    ]);
    expect({}).not.toHaveProperty("polluted");
  });

  test.each([
    ['model = "a"\n\n[[[', /config\.toml:3:/],
    ['# sandbox_mode\nmodel = "a"\nsandbox_mode = "roomy"', /config\.toml:3: sandbox_mode/],
    ['[mcp_servers.a]\ncommand = "a"\n[mcp_servers.b]\ncommand = 3', /config\.toml:4: mcp_servers\.b\.command/],
    ["[mcp_servers.a]\nargs = []", /config\.toml:1: mcp_servers\.a needs either command or url/],
    [Buffer.from('model = "é"', "latin1"), /config\.toml: it is not UTF-8/],
  ])("a broken file is named with its line: %s", async (toml, message) => {
    const { loader } = makeSite({ "home/config.toml": toml });
    await expect(loader.resolve({})).rejects.toMatchObject({
      code: "invalid_config",
      message: expect.stringMatching(message),
    });
    expect(loader.server().workers.min).toBe(1);
  });

  test("a syntax error does not quote the file", async () => {
    const { loader } = withConfig('experimental_bearer_token = "sk-secret" oops');
    await expect(loader.resolve({})).rejects.toSatisfy((error: Error) => !error.message.includes("sk-secret"));
  });

  test("a byte order mark and CRLF change nothing", async () => {
    const { loader } = withConfig('\ufeffdeveloper_instructions = """\r\na\r\nb"""\r\n');
    expect((await loader.resolve({})).settings.developerInstructions).toBe("a\nb");
  });

  test("typos are warned of, and Codex's own keys are not", async () => {
    const { loader } = withConfig(
      'modle = "a"\nweb_search = "live"\n[tui]\nx = 1\n[features]\napps = false\n[heddle]\nworker = 2',
    );
    expect(warningsOf(await loader.resolve({}))).toMatch(/config\.toml: modle, heddle\.worker\./);
  });

  test("[heddle] sets the pool and the memory budgets", () => {
    const { loader } = withConfig("[heddle]\nworkers = 12\nhistory_memory_mb = 0.5");
    expect(loader.server()).toMatchObject({ workers: { min: 12, max: 12 }, memory: { historyBytes: 1 << 19 } });
  });
});

describe("sharing", () => {
  test("equal inputs give the very same objects, at a start and at a resume", async () => {
    const { loader } = makeSite();
    const [first, second] = await Promise.all([1, 2].map(() => loader.resolve({ baseInstructions: "x".repeat(4096) })));
    const resumed = await loader.resolve({}, structuredClone(first!.settings));
    for (const other of [second!, resumed]) {
      expect(other.settings).toBe(first!.settings);
      expect(other.runtime).toBe(first!.runtime);
    }
  });

  test("an edit is seen at once, even one that keeps the size", async () => {
    const { loader, write } = makeSite();
    for (let index = 0; index < 10; index++) {
      write({ "home/config.toml": `model = "m${index}"\nmodel_provider = "${index % 2 ? "ollama" : "openai"}"` });
      expect((await loader.resolve({})).settings.model).toBe(`m${index}`);
      expect(loader.defaultProviderId()).toBe(index % 2 ? "ollama" : "openai");
    }
  });
});

describe("stored settings", () => {
  test("survive any change to the config", async () => {
    const { loader, write } = makeSite();
    const config = { "sandbox_workspace_write.network_access": true, model_context_window: 1000 };
    const { settings } = await loader.resolve({
      model: "m",
      sandbox: "workspace-write",
      serviceTier: null,
      environments: [],
      config,
    });
    write({
      "home/config.toml": `model = "other"\nsandbox_mode = "danger-full-access"\nmodel_reasoning_effort = "high"
        service_tier = "flex"\napproval_policy = "never"\ninstructions = "new"`,
    });
    const resumed = await loader.resolve({}, settings);
    expect(resumed.settings).toEqual(settings);
    expect(resumed.runtime.contextWindow).toBe(1000);
  });

  test("yield to the request's own config, and a new model drops the effort", async () => {
    const { loader } = makeSite();
    const { settings } = await loader.resolve({
      sandbox: "workspace-write",
      config: { model_reasoning_effort: "high" },
    });
    const resumed = await loader.resolve(
      { config: { model: "new", "sandbox_workspace_write.network_access": true } },
      settings,
    );
    expect(resumed.settings).toMatchObject({ model: "new", effort: null, sandbox: { networkAccess: true } });
    expect(warningsOf(resumed)).toMatch(/effort, high, is dropped/);
  });

  test("roots follow a new cwd, so the old one stops being writable", async () => {
    const { loader, cwd } = makeSite();
    const { settings } = await loader.resolve({ runtimeWorkspaceRoots: [cwd, "/extra"] });
    expect((await loader.resolve({ cwd: "sub" }, settings)).settings.workspaceRoots).toEqual([
      join(cwd, "sub"),
      "/extra",
    ]);
  });
});

describe("a turn's overrides", () => {
  test("that change nothing give the same config, without reading a file", async () => {
    const { loader, cwd, write } = makeSite();
    const config = await loader.resolve({ effort: "low" });
    write({ "home/config.toml": "[[[" });
    const { model, sandbox } = config.settings;
    expect(await loader.adjust(config, { model, cwd, effort: "low", sandboxPolicy: { ...sandbox } })).toBe(config);
    expect((await loader.adjust(config, { effort: "high" })).runtime).toBe(config.runtime);
  });

  test("bring a new cwd's AGENTS.md, but no new MCP server and no trust", async () => {
    const { loader, write, saved } = makeSite({ "work/sub/AGENTS.md": "sub", "work/sub/.git/HEAD": "" });
    const config = await loader.resolve({ effort: "high", sandbox: "workspace-write" });
    write({ "home/config.toml": '[mcp_servers.late]\ncommand = "x"' });
    const { settings, runtime } = await loader.adjust(config, { cwd: "sub", model: "gpt-6.2-sol" });
    expect(runtime).toMatchObject({ userInstructions: [{ text: "sub" }], mcpServers: [] });
    expect(settings).toMatchObject({ model: "gpt-6.2-sol", effort: "high" });
    expect(await loader.mcpServers(settings)).toMatchObject([{ name: "late" }]);
    expect(saved()).not.toContain("trust");
  });
});

describe("models and providers", () => {
  test("an omitted tier is inherited, null clears it, and fast needs a model that has it", async () => {
    const { loader } = withConfig('service_tier = "flex"');
    const requests = [{}, { serviceTier: null }, { serviceTier: "fast" }, { serviceTier: "fast", model: "unlisted" }];
    const resolved = await Promise.all(requests.map((request) => loader.resolve(request)));
    expect(resolved.map(({ settings }) => settings.serviceTier)).toEqual(["flex", "default", "priority", null]);
    expect(warningsOf(resolved[3]!)).toMatch(/fast.*unlisted/);
  });

  test("fallback replaces only another vendor's model, on a built-in provider", async () => {
    const { loader } = withConfig('[model_providers.own]\nbase_url = "http://localhost:1/v1"');
    const modelOf = async (modelProvider: string, model: string) =>
      (await loader.resolve({ modelProvider, model, allowProviderModelFallback: true })).settings.model;
    expect(await modelOf("anthropic", "gpt-5.5")).toMatch(/^claude-/);
    expect(await modelOf("openai", "unlisted")).toBe("unlisted");
    expect(await modelOf("own", "gpt-5.5")).toBe("gpt-5.5");
    await expect(modelOf("constructor", "m")).rejects.toThrow(/`constructor` not found/);
  });

  test("a built-in provider at another address does not bring the vendor's key", async () => {
    const { loader } = withConfig('[model_providers.anthropic]\nbase_url = "http://localhost:1/v1/"');
    const { provider } = (await loader.resolve({ modelProvider: "anthropic" })).runtime;
    expect(provider).toMatchObject({ wireApi: "anthropic", baseUrl: "http://localhost:1/v1", envKey: null });
  });
});

describe("permission profiles", () => {
  test("one that a sandbox policy can express is honoured through its lineage", async () => {
    const { loader } = withConfig(`default_permissions = "wide"
      [permissions.online]\nextends = ":workspace"\nnetwork.enabled = true
      [permissions.wide]\nextends = "online"\nfilesystem."/opt/cache" = "write"`);
    expect((await loader.resolve({})).settings).toMatchObject({
      permissionProfile: { id: "wide", extends: "online" },
      sandbox: { type: "workspaceWrite", networkAccess: true, writableRoots: ["/opt/cache"] },
    });
    expect((await loader.resolve({ config: { sandbox_mode: "read-only" } })).settings.sandbox.type).toBe("readOnly");
    await expect(loader.resolve({ sandbox: "read-only", permissions: "wide" })).rejects.toThrow(
      /permissions.*cannot be combined.*sandbox/,
    );
  });

  test.each([
    'extends = ":workspace"\nnetwork = { enabled = true, domains = { "https://example.com" = "allow" } }',
    'extends = ":workspace"\nfilesystem."/opt/*" = "write"',
    'extends = ":workspace"\nfilesystem."/opt" = "hide"',
    'filesystem.":elsewhere" = "read"',
    'extends = "p"',
  ])("one that it cannot is refused: %s", async (table) => {
    await expect(withConfig(`[permissions.p]\n${table}`).loader.resolve({ permissions: "p" })).rejects.toThrow(
      /is not a host|the glob|access "hide"|does not know|extends itself/,
    );
  });
});
