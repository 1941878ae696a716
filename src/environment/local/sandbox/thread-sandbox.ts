// One thread's sandbox between its commands: its own folder, what is known of its workspace, and its policy.

import { mkdirSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { ThreadConfig } from "../../../protocol/runtime.ts";
import { domainListsOf } from "../../../protocol/sandbox-rules.ts";
import type { ThreadIdentity } from "../../../protocol/thread.ts";
import type { Secret } from "../../environment.ts";
import { SCRATCH_EXTENSION, temporaryPath } from "../files/leftovers.ts";
import { entryAt, realPathOf } from "../files/paths.ts";
import type { Launcher } from "../process/launcher.ts";
import type { LoginProfile } from "../shell/login-profile.ts";
import { type Manifest, workspaceAround } from "../workspaces/manifest.ts";
import { buildPolicy } from "./build-policy.ts";
import { cacheVariables } from "./caches.ts";
import { gitIdentityAt } from "./git-identity.ts";
import { hostPaths } from "./host-paths.ts";
import { isConfined, type Layout, layoutOf, workingFolderOf } from "./layout.ts";
import { limitsOf } from "./limits.ts";
import type { SandboxTerms } from "./linux/bubblewrap.ts";
import { isVisible, type Policy, type Resolved, resolveWithLinks } from "./policy.ts";
import { toolchainsOf } from "./profile-toolchains.ts";
import { RootPins } from "./root-pins.ts";
import { type Findings, Survey } from "./survey.ts";

export type SandboxOwner = Pick<ThreadIdentity, "agent" | "sessionId">;

/** The workspace, and all else that commands may write. */
const rootsOf = ({ workspace, rules }: Layout): string[] => [
  ...workspace,
  ...rules.filter(({ access }) => access === "write").map(({ path }) => path),
];

export class ThreadSandbox {
  /** Holds its `/tmp`, its caches and its git config. It also names the sandbox to the launcher. */
  readonly scratch: string;
  readonly #launcher: Launcher;
  readonly #home: string;
  readonly #agent: ThreadIdentity["agent"];
  readonly #pins = new RootPins();
  readonly #survey: Survey;
  #lastLayout: Layout | undefined;
  #opened: Promise<Resolved[]> | undefined;

  constructor(launcher: Launcher, home: string, { agent, sessionId }: SandboxOwner) {
    this.#launcher = launcher;
    this.#home = home;
    this.#agent = agent;
    this.#survey = new Survey(sessionId);
    this.scratch = temporaryPath(realPathOf(home), SCRATCH_EXTENSION);
  }

  get isOpen(): boolean {
    return this.#opened !== undefined;
  }

  workspace(settings: ThreadConfig["settings"]): Manifest | null {
    return workspaceAround(this.#home, workingFolderOf(settings));
  }

  /** Without a profile the policy shows no toolchains. That is enough for most files, and needs no shell. */
  async policy({ settings, runtime }: ThreadConfig, profile: LoginProfile | null): Promise<Policy> {
    const inputs = { home: this.#home, settings, workspace: this.workspace(settings) };
    if (!isConfined(settings)) return buildPolicy(inputs);
    const ofGit = profile ? await this.open(workingFolderOf(settings)) : [];
    const layout = layoutOf(settings, (root) => this.#pins.resolve(root, this.#agent !== null));
    const shown = profile ? [...ofGit, ...toolchainsOf(profile, runtime.shellEnvironment, rootsOf(layout))] : [];
    this.#lastLayout = layout;
    return buildPolicy({
      ...inputs,
      layout,
      findings: await this.#look(layout),
      worktree: this.#agent?.worktree,
      read: runtime.sandbox.read,
      skills: runtime.skills,
      toolchains: shown,
      scratch: this.scratch,
    });
  }

  /** The look at the workspace also notes the repositories that a command has just made. */
  async secrets({ settings, runtime }: ThreadConfig): Promise<Secret[]> {
    if (settings.environments.length > 0 && (runtime.sandbox.maskSecrets || isConfined(settings))) {
      const known = isConfined(settings) ? this.#lastLayout : undefined;
      const { rules, ...folders } =
        known ?? layoutOf({ ...settings, sandboxRules: undefined, sandbox: { type: "dangerFullAccess" } });
      await this.#look({ ...folders, rules: rules.filter(({ glob }) => !glob) });
    }
    return runtime.sandbox.maskSecrets ? this.#survey.secrets : [];
  }

  /** Call the result when the command ends. */
  commandStarted(): () => void {
    return this.#survey.commandStarted();
  }

  terms(config: ThreadConfig): SandboxTerms {
    const { sandbox, sandboxRules } = config.settings;
    const proxied = domainListsOf(config) !== null;
    return {
      owner: this.scratch,
      proxied,
      ownNetwork: proxied || !("networkAccess" in sandbox && sandbox.networkAccess === true),
      unixSockets: sandboxRules?.allUnixSockets ? "all" : "own",
      limits: limitsOf(config.runtime.sandbox, sandboxRules),
    };
  }

  /** What tells a command's tools where they can write. */
  variables(config: ThreadConfig, policy: Policy, env: Record<string, string>): Record<string, string> {
    const { sandbox } = config.settings;
    const tmp = join(this.scratch, "tmp");
    const seesGitConfig = isVisible(policy.accessTo(join(hostPaths().userHome, ".gitconfig")));
    return {
      ...cacheVariables(env, policy, this.scratch, "networkAccess" in sandbox && sandbox.networkAccess === true),
      ...(!seesGitConfig && { GIT_CONFIG_GLOBAL: join(this.scratch, "cache/gitconfig") }),
      TMPDIR: policy.accessTo("/tmp") === "write" ? "/tmp" : tmp,
      SANDBOX_TMP: tmp,
    };
  }

  /** Makes the folder, also again if it went with a launcher process. Returns what git's identity needs to be shown. */
  open(cwd: string): Promise<Resolved[]> {
    if (this.#opened && !entryAt(join(this.scratch, "tmp"))) this.#opened = undefined;
    this.#opened ??= this.#makeScratch(cwd).catch((error: unknown) => {
      this.#opened = undefined;
      throw error;
    });
    return this.#opened;
  }

  async #makeScratch(cwd: string): Promise<Resolved[]> {
    this.#launcher.keepFolder(this.scratch, this.scratch);
    for (const name of ["tmp", "cache"]) mkdirSync(join(this.scratch, name), { recursive: true, mode: 0o700 });
    const { config, ignoreFile } = await gitIdentityAt(this.#launcher, cwd);
    const configFile = join(this.scratch, "cache/gitconfig");
    if (config && !entryAt(configFile)) writeFileSync(configFile, config, { flag: "wx" });
    return isAbsolute(ignoreFile) && entryAt(realPathOf(ignoreFile))?.isFile() ? [resolveWithLinks(ignoreFile)] : [];
  }

  #look(layout: Layout): Promise<Findings> {
    return this.#survey.take(
      [...rootsOf(layout), ...layout.checkouts],
      layout.rules.filter(({ glob }) => glob),
    );
  }
}
