// What one thread holds on this machine.
import type { ThreadConfig } from "../../protocol/runtime.ts";
import type { ThreadIdentity } from "../../protocol/thread.ts";
import type { Environment, Executor } from "../environment.ts";
import type { OutputListeners, ProcessHandle } from "../process.ts";
import { recoverLeftovers } from "./files/leftovers.ts";
import type { FileWrite, TransactionOutcome } from "./files/transaction.ts";
import { LocalEnvironment, type LocalResources } from "./local-environment.ts";
import type { Launcher, SpawnSpec } from "./process/launcher.ts";
import { Policy } from "./sandbox/policy.ts";
import { RootPins } from "./sandbox/root-pins.ts";

export class LocalExecutor implements Executor, LocalResources {
  readonly #launcher: Launcher;
  readonly #home: string;
  readonly #agent: ThreadIdentity["agent"];
  readonly #pins = new RootPins();
  /** The processes that run, or may have left others running. */
  readonly #processIds = new Set<number>();

  constructor(launcher: Launcher, home: string, { agent }: Pick<ThreadIdentity, "agent">) {
    this.#launcher = launcher;
    this.#home = home;
    this.#agent = agent;
  }

  environment(config: ThreadConfig): Environment {
    return new LocalEnvironment(this, config);
  }

  policy({ settings }: ThreadConfig): Policy {
    const resolveRoot = (root: string): string => this.#pins.resolve(root, this.#agent !== null);
    return new Policy({ home: this.#home, settings, worktree: this.#agent?.worktree, resolveRoot });
  }

  spawn(spec: SpawnSpec, listeners: OutputListeners): ProcessHandle {
    const handle = this.#launcher.spawn(spec, listeners);
    this.#processIds.add(handle.id);
    if (spec.contained) void handle.exit.then(() => this.#processIds.delete(handle.id));
    return handle;
  }

  async transact(writes: FileWrite[]): Promise<TransactionOutcome> {
    const outcome = await this.#launcher.transact(this.#home, writes);
    // The launcher process may have been killed halfway.
    if (outcome.status === "failed") recoverLeftovers(this.#home);
    return outcome;
  }

  endProcesses(): Promise<void> {
    const ids = [...this.#processIds];
    this.#processIds.clear();
    return this.#launcher.kill(ids);
  }

  close(): Promise<void> {
    return this.endProcesses();
  }
}
