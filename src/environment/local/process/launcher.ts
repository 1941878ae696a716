// Starts programs through a small helper process. Forking a large process blocks its thread for tens of milliseconds,
// and a helper that outlives its parent by a moment can make sure that nothing else does.
import { type ChildProcess, spawn } from "node:child_process";
import type { Server } from "node:net";
import { messageOf } from "../../../protocol/errors.ts";
import { builtFile } from "../../../support/built-file.ts";
import type { OutputListeners } from "../../process.ts";
import type { FileWrite, TransactionOutcome } from "../files/transaction.ts";
import { inFamily, killDescendants, newFamily } from "./descendants.ts";
import type { LauncherReport, LauncherRequest, ProxyProtocol, SpawnSpec } from "./messages.ts";
import { LaunchedProcess } from "./process-handle.ts";

export type { ProcessHandle } from "../../process.ts";
export type { SpawnSpec } from "./messages.ts";

/** A small heap is a quick fork. */
const NODE_FLAGS = ["--max-semi-space-size=1", "--v8-pool-size=1"];

export class Launcher {
  readonly #processes = new Map<number, LaunchedProcess>();
  readonly #kills = new Map<number, () => void>();
  readonly #transactions: ((outcome: TransactionOutcome) => void)[] = [];
  /** By owner, who serves the listening sockets of its sandboxes. */
  readonly proxies = new Map<string, (listener: Server, protocol: ProxyProtocol) => void>();
  readonly #listeners = new Map<number, Server[]>();
  readonly #link = {
    send: (request: LauncherRequest): void => this.#send(request),
    kill: (id: number): Promise<void> => this.kill([id]),
  };
  #helper: { process: ChildProcess; gone: Promise<void> } | null = null;
  #closing: Promise<void> | null = null;
  #lastId = 0;

  /** A program that cannot be started is reported through the handle's `exit`. */
  spawn(spec: SpawnSpec, listeners: OutputListeners = {}): LaunchedProcess {
    const handle = new LaunchedProcess(++this.#lastId, this.#link, listeners);
    this.#processes.set(handle.id, handle);
    try {
      if (this.#closing) throw new Error("the launcher is closing");
      this.#helper ??= this.#startHelper();
      this.#send({ type: "spawn", id: handle.id, spec });
    } catch (thrown) {
      const error = `Cannot start ${spec.command}: ${messageOf(thrown)}`;
      this.#receive({ type: "exit", id: handle.id, exit: { code: 127, error } });
    }
    return handle;
  }

  /** The helper writes the files, since it finishes the work even if this process is killed. */
  async transact(home: string, writes: FileWrite[]): Promise<TransactionOutcome> {
    if (this.#closing) return { status: "failed", message: "the server is shutting down. Nothing was changed." };
    this.#helper ??= this.#startHelper();
    const outcome = new Promise<TransactionOutcome>((resolve) => this.#transactions.push(resolve));
    this.#send({ type: "transact", home, writes });
    return outcome;
  }

  /** The helper removes the folder when `owner` is released, or when this process goes. */
  keepFolder(owner: string, path: string): void {
    if (this.#closing) return;
    this.#helper ??= this.#startHelper();
    this.#send({ type: "keepFolder", owner, path });
  }

  /**
   * Kills these processes and all that they started, also what one that has exited left running. With `owner` it ends
   * that owner's sandboxes too, and with `release` it then removes the owner's folder.
   */
  async kill(ids: readonly number[], also: { owner?: string; release?: boolean } = {}): Promise<void> {
    if (!this.#helper || (ids.length === 0 && !also.owner)) return;
    const serial = ++this.#lastId;
    const killed = new Promise<void>((resolve) => this.#kills.set(serial, resolve));
    this.#send({ type: "kill", serial, ids, ...also });
    await Promise.all([killed, ...ids.map((id) => this.#processes.get(id)?.exit)]);
  }

  /** Kills every process and ends the helper. A later `spawn` starts a new one. */
  async close(): Promise<void> {
    if (!this.#helper) return;
    this.#closing = this.#helper.gone;
    this.#helper.process.ref();
    this.#helper.process.kill("SIGTERM");
    await this.#closing;
  }

  #startHelper(): { process: ChildProcess; gone: Promise<void> } {
    const family = newFamily();
    // Detached, so that a signal to the server's process group, even SIGKILL, leaves the helper to clean up.
    const helper = spawn(process.execPath, [...NODE_FLAGS, builtFile("launcher.cjs"), String(family)], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      serialization: "advanced",
    });
    helper.on("message", (report: LauncherReport, listener?: Server) => {
      if (this.#helper?.process === helper) this.#receive(report, listener);
      else listener?.close();
    });
    const gone = new Promise<void>((resolve) => {
      const lose = (cause: string, cleanedUp: boolean): void => {
        if (!cleanedUp) killDescendants(new Set(), inFamily(family));
        if (this.#helper?.process === helper) this.#failAll(cause);
        resolve();
      };
      helper.once("exit", (code, signal) => lose(signal ?? `exit code ${code}`, code === 0));
      // Other errors are failed sends to a dying helper, whose exit follows.
      helper.on("error", (error) => helper.pid === undefined && lose(error.message, true));
    });
    return { process: helper, gone };
  }

  #failAll(cause: string): void {
    const error = this.#closing ? null : `The launcher process ended (${cause}), and its programs with it.`;
    this.#helper = null;
    this.#closing = null;
    for (const id of this.#processes.keys()) this.#receive({ type: "exit", id, exit: { code: 137, error } });
    for (const resolve of this.#kills.values()) resolve();
    this.#kills.clear();
    for (const network of this.#listeners.keys()) this.#closeListeners(network);
    const message = `the launcher process ended (${cause}). Either all of them were changed or none: check which.`;
    for (const resolve of this.#transactions.splice(0)) resolve({ status: "failed", message });
  }

  #send(request: LauncherRequest): void {
    if (this.#helper?.process.connected) this.#helper.process.send(request);
    this.#holdParentWhileBusy();
  }

  #receive(report: LauncherReport, listener?: Server): void {
    if (report.type === "killed") {
      this.#kills.get(report.serial)?.();
      this.#kills.delete(report.serial);
    } else if (report.type === "listening") {
      if (listener) this.#serve(report, listener);
    } else if (report.type === "networkEnded") this.#closeListeners(report.network);
    else if (report.type === "transacted") this.#transactions.shift()?.(report.outcome);
    else {
      const handle = this.#processes.get(report.id);
      if (report.type === "exit") this.#processes.delete(report.id);
      handle?.receive(report);
    }
    this.#holdParentWhileBusy();
  }

  #serve({ owner, network, protocol }: Extract<LauncherReport, { type: "listening" }>, listener: Server): void {
    this.#listeners.getOrInsert(network, []).push(listener.unref());
    this.proxies.get(owner)?.(listener, protocol);
  }

  #closeListeners(network: number): void {
    for (const listener of this.#listeners.get(network) ?? []) listener.close();
    this.#listeners.delete(network);
  }

  #holdParentWhileBusy(): void {
    const awaited = this.#processes.size + this.#kills.size + this.#transactions.length;
    const action = awaited > 0 || this.#closing ? "ref" : "unref";
    this.#helper?.process[action]();
    this.#helper?.process.channel?.[action]();
  }
}
