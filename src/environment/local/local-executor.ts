// What one thread holds on this machine.

import { join } from "node:path";
import { HeddleError } from "../../protocol/errors.ts";
import type { ThreadConfig } from "../../protocol/runtime.ts";
import { domainListsOf } from "../../protocol/sandbox-rules.ts";
import type { Environment, Executor, ProcessRequest, Secret } from "../environment.ts";
import type { OutputListeners, ProcessHandle } from "../process.ts";
import { defaultShell } from "../shell.ts";
import { recoverLeftovers } from "./files/leftovers.ts";
import { isWithin } from "./files/paths.ts";
import type { FileWrite, TransactionOutcome } from "./files/transaction.ts";
import { LocalEnvironment, type LocalResources } from "./local-environment.ts";
import type { NetworkProxy } from "./network/proxy.ts";
import type { Launcher, SpawnSpec } from "./process/launcher.ts";
import { readAllPolicy } from "./sandbox/build-policy.ts";
import { isConfined, workingFolderOf } from "./sandbox/layout.ts";
import { mountingLayers } from "./sandbox/linux/layers.ts";
import type { Policy } from "./sandbox/policy.ts";
import { confine } from "./sandbox/sandbox.ts";
import { type SandboxOwner, ThreadSandbox } from "./sandbox/thread-sandbox.ts";
import { spawnSpecOf } from "./shell/command-line.ts";
import { type LoginProfile, loginProfileOf, withoutProfile } from "./shell/login-profile.ts";

/** Stops waiting at an abort. The work goes on, for whoever shares it. */
function untilAborted<Result>(work: Promise<Result>, signal: AbortSignal | undefined): Promise<Result> {
  if (!signal) return work;
  const { promise, resolve, reject } = Promise.withResolvers<Result>();
  const abort = (): void => reject(signal.reason);
  signal.addEventListener("abort", abort);
  work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  return promise;
}

export class LocalExecutor implements Executor, LocalResources {
  readonly #launcher: Launcher;
  readonly #home: string;
  readonly #sandbox: ThreadSandbox;
  /** The processes outside a lasting sandbox, which may have left others running. */
  #hostProcessIds: number[] = [];
  #proxy: NetworkProxy | undefined;
  #isClosed = false;

  constructor(launcher: Launcher, home: string, owner: SandboxOwner) {
    this.#launcher = launcher;
    this.#home = home;
    this.#sandbox = new ThreadSandbox(launcher, home, owner);
  }

  /** The folder of the thread's own that holds its temporary files and caches. */
  get scratch(): string {
    return this.#sandbox.scratch;
  }

  environment(config: ThreadConfig): Environment {
    return new LocalEnvironment(this, config);
  }

  async policy(config: ThreadConfig, withToolchains: boolean): Promise<Policy> {
    return this.#sandbox.policy(config, withToolchains ? await this.#profile(config) : null);
  }

  secrets(config: ThreadConfig): Promise<Secret[]> {
    return this.#sandbox.secrets(config);
  }

  async start(config: ThreadConfig, request: ProcessRequest, listeners: OutputListeners): Promise<ProcessHandle> {
    const spec = await untilAborted(this.#specOf(config, request), request.signal);
    request.signal?.throwIfAborted();
    this.#refuseIfClosed();
    const handle = this.#launcher.spawn(spec, listeners);
    if (!spec.sandbox) this.#hostProcessIds.push(handle.id);
    // Only a thread that has a sandbox needs to know which repositories it has made.
    if (this.#sandbox.isOpen && config.settings.sandbox.type !== "readOnly")
      void handle.exit.then(this.#sandbox.commandStarted());
    return handle;
  }

  async transact(config: ThreadConfig, writes: FileWrite[]): Promise<TransactionOutcome> {
    this.#refuseIfClosed();
    if (writes.some(({ path }) => isWithin(path, this.#sandbox.scratch)))
      await this.#sandbox.open(workingFolderOf(config.settings));
    const outcome = await this.#launcher.transact(this.#home, writes);
    // The launcher process may have been killed halfway.
    if (outcome.status === "failed") recoverLeftovers(this.#home);
    return outcome;
  }

  endProcesses(): Promise<void> {
    const { isOpen, scratch } = this.#sandbox;
    return this.#launcher.kill(
      this.#hostProcessIds.splice(0),
      isOpen ? { owner: scratch, release: this.#isClosed } : {},
    );
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.#proxy?.close();
    this.#launcher.proxies.delete(this.scratch);
    return this.endProcesses();
  }

  #refuseIfClosed(): void {
    if (this.#isClosed) throw new HeddleError("shutting_down", "The thread is closing.");
  }

  async #profile(config: ThreadConfig): Promise<LoginProfile> {
    const { shellEnvironment: policy, sandbox } = config.runtime;
    if (!sandbox.allowLoginShell) return withoutProfile(policy);
    // A command may have written what the profile runs. It can then read, but it can change and send nothing.
    const inSandbox = (spec: SpawnSpec, owner: string): SpawnSpec =>
      confine(
        readAllPolicy(this.#home),
        { ...this.#sandbox.terms(config), owner, ownNetwork: true, proxied: false, unixSockets: "own" },
        process.platform === "linux" ? { ...spec, env: { ...spec.env, TMPDIR: "/dev/shm" } } : spec,
      );
    const profile = await loginProfileOf(this.#launcher, {
      shell: defaultShell(),
      policy,
      confine: isConfined(config.settings) ? inSandbox : null,
    });
    this.#refuseIfClosed();
    return profile;
  }

  async #admitToProxy(config: ThreadConfig, { network }: ProcessRequest): Promise<Record<string, string>> {
    const lists = domainListsOf(config);
    if (!lists) {
      this.#proxy?.refuseAnonymous();
      return {};
    }
    const { NetworkProxy } = await import("./network/proxy.ts");
    this.#refuseIfClosed();
    this.#proxy ??= new NetworkProxy();
    this.#launcher.proxies.set(this.scratch, this.#proxy.serve.bind(this.#proxy));
    return this.#proxy.admit({ lists, ...network });
  }

  async #specOf(config: ThreadConfig, request: ProcessRequest): Promise<SpawnSpec> {
    const { shellEnvironment } = config.runtime;
    const confined = isConfined(config.settings);
    const login = "login" in request.program && request.program.login;
    const profile = confined || login ? await this.#profile(config) : null;
    const start = login && profile ? profile : withoutProfile(shellEnvironment);
    if (!confined) {
      const additions = this.#sandbox.isOpen ? { SANDBOX_TMP: join(this.#sandbox.scratch, "tmp") } : undefined;
      const spec = spawnSpecOf(request, shellEnvironment, start, additions ?? {});
      const layers = this.#sandbox.workspace(config.settings)?.layers ?? [];
      const [command = spec.command, ...args] = [...mountingLayers(layers), spec.command, ...spec.args];
      return { ...spec, command, args };
    }
    const proxyVariables = await this.#admitToProxy(config, request);
    const policy = await this.#sandbox.policy(config, profile);
    const spec = spawnSpecOf(request, shellEnvironment, start, {
      ...this.#sandbox.variables(config, policy, start.env),
      ...proxyVariables,
    });
    return confine(policy, this.#sandbox.terms(config), { ...spec, cwd: policy.realPath(spec.cwd) });
  }
}
