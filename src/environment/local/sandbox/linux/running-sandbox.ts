// One running bubblewrap, as the launcher process sees it.
import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, constants, openSync, writeFileSync } from "node:fs";
import { Socket } from "node:net";
import { getPriority, constants as os, release, setPriority } from "node:os";
import type { Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../../../protocol/errors.ts";
import { DEFAULT_TERMINAL_SIZE } from "../../../process.ts";
import type { Child } from "../../process/child.ts";
import { signalProcess } from "../../process/descendants.ts";
import type { SandboxSpec, SpawnSpec } from "../../process/messages.ts";
import { checkMounts } from "./check-mounts.ts";
import { INIT_PROGRAM, JOIN_NETWORK_PROGRAM } from "./init-program.ts";
import { findExcess, listMembers, tagOfMember } from "./usage.ts";

const NICER_BY = 5;
/** The kernel ends these before the server when the machine runs out of memory. */
const OOM_SCORE = "500";
const KILL_ROUNDS = 50;
const MAX_REPORT_LENGTH = 4096;

const NAMESPACES_REMEDY =
  "bubblewrap needs unprivileged user namespaces. On Ubuntu 24.04 and later, allow them for bwrap with an AppArmor " +
  "profile; in a container, run with a seccomp profile that allows them.";

/** Before Linux 5.14 the kernel counts all of a user's tasks against this limit, and not one namespace's. */
const COUNTS_TASKS_BY_NAMESPACE = release().localeCompare("5.14", "en", { numeric: true }) >= 0;

const ignore = (): void => {};

export interface SandboxEvents {
  /** It has a loopback of its own, with this descriptor. No command starts before this settles. */
  onNetwork(network: number): Promise<void>;
  /** It holds no process. */
  onEmpty(): void;
  onEnd(): void;
}

export class RunningSandbox {
  readonly spec: SandboxSpec;
  /** Settles once it can run commands, or has ended. */
  readonly started: Promise<void>;
  readonly ended: Promise<void>;
  isEmpty = true;
  /** A descriptor of its network namespace. */
  network: number | null = null;

  readonly #process: ChildProcess;
  readonly #events: SandboxEvents;
  /** The commands that have not exited, by id. */
  readonly #commands = new Map<number, { child: Child; tag: number }>();
  /** The pid of its init, and a descriptor of its root folder, which no command can redirect. */
  #init: { pid: number; root: number } | null = null;
  #lastId = 0;
  #isReady = false;
  #isKilling = false;
  #isEnding = false;
  /** Why it is being ended, for the commands that end with it. */
  #cause: string | null = null;

  /** `network` is a descriptor of the namespace to run in, in place of a new one. */
  constructor(spec: SandboxSpec, network: number | null, events: SandboxEvents) {
    this.spec = spec;
    this.#events = events;
    // The watchdog acts at the limit. This only holds a fork bomb until it has looked, and does not bind root.
    const maxTasks = COUNTS_TASKS_BY_NAMESPACE ? 2 * spec.limits.maxProcesses : 0;
    const init = [spec.perl, "/dev/fd/4", spec.unixSockets, String(maxTasks)];
    const ownNetwork = spec.ownNetwork && network === null ? ["--unshare-net"] : [];
    const argv = [...spec.wrapper, spec.bwrap, ...spec.options, ...ownNetwork, "--info-fd", "3", "--", ...init];
    const [program = "", ...args] = network === null ? argv : [spec.perl, "-e", JOIN_NETWORK_PROGRAM, ...argv];
    this.#process = spawn(program, args, {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "pipe", "pipe", network ?? "ignore"],
    });
    const exited = new Promise<string>((resolve) => {
      this.#process.once("error", ({ message }) => resolve(message)).once("close", () => resolve(""));
    });
    const ready = Promise.withResolvers<void>();
    let errors = "";
    // Out of descriptors, Node gives a failed process no streams.
    const [requests, reports, stderr, info, source] = this.#process.stdio ?? [];
    requests?.on("error", ignore);
    (source as Writable | undefined)?.on("error", ignore).end(INIT_PROGRAM);
    stderr?.on("data", (data: Buffer) => {
      errors = (errors + data).slice(0, MAX_REPORT_LENGTH);
    });
    if (reports) this.#readReports(reports, ready.resolve);
    this.ended = exited.then((failure) => this.#finish(failure || errors.trim()));
    const adopted = Promise.all([info ? text(info as Readable) : "", ready.promise])
      .then(([json]) => this.#adopt(JSON.parse(json)["child-pid"]))
      .catch((error: unknown) => this.end(`The sandbox did not start: ${messageOf(error)}`));
    this.started = Promise.race([adopted, this.ended]);
  }

  get isEnding(): boolean {
    return this.#isEnding;
  }

  runsAnyOf(tags: ReadonlySet<number>): boolean {
    return this.#commands.values().some(({ tag }) => tags.has(tag));
  }

  run(id: number, child: Child, spec: SpawnSpec, tag: number): void {
    const { command, args, cwd, env, io = "pipes", size = DEFAULT_TERMINAL_SIZE } = spec;
    const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
    const fields = [id, io, tag, size.rows, size.cols, cwd, args.length + 1, command, ...args, ...variables];
    if (fields.some((field) => String(field).includes("\0"))) {
      child.fail(`Cannot start ${command}: an argument or a variable holds a NUL character.`);
      if (this.isEmpty) this.#events.onEmpty();
      return;
    }
    this.#commands.set(id, { child, tag });
    this.#lastId = id;
    this.isEmpty = false;
    child.control = {
      signal: (signal) => this.#request("signal", id, os.signals[signal]),
      resize: ({ rows, cols }) => this.#request("resize", id, rows, cols),
    };
    if (this.#isReady) this.#request("run", ...fields);
    else void this.started.then(() => this.#commands.has(id) && !this.#isEnding && this.#request("run", ...fields));
  }

  /** Kills the commands with these tags, and all that they started. */
  async kill(tags: ReadonlySet<number>): Promise<void> {
    const doomed = (): [number, { child: Child }][] => [...this.#commands].filter(([, { tag }]) => tags.has(tag));
    if (!this.#isReady) {
      for (const [id, { child }] of doomed()) if (this.#commands.delete(id)) child.exited(128 + os.signals.SIGKILL);
      if (this.#commands.size === 0) await this.end(null);
      return;
    }
    for (const [id] of doomed()) this.#request("signal", id, os.signals.SIGKILL);
    // A process can fork between a listing and its death, but a signal to a group reaches the newest member too.
    for (let round = 0; round < KILL_ROUNDS; round++) {
      const members = this.#inspect((root) => listMembers(root).filter((one) => tags.has(tagOfMember(root, one))));
      if (!members || (members.length === 0 && doomed().length === 0)) return;
      const groups = new Set(members.flatMap(({ group }) => (group > 1 ? [-group] : [])));
      this.#request("kill", ...groups, ...members.map(({ pid }) => pid));
      await sleep(2 + 2 * round);
    }
    await this.end("A command could not be stopped, so all processes of the sandbox were ended.");
  }

  /** Ends the command that uses the most, if the sandbox is over a limit. `tell` is for one that has no caller left. */
  enforceLimits(tell: (note: string) => void): void {
    const excess = this.#isKilling ? null : this.#inspect((root) => findExcess(root, this.spec.limits));
    if (!excess) return;
    const reason = `the sandbox went over its limit of ${excess.limit}.`;
    const culprit = this.#commands.values().find(({ tag }) => tag === excess.tag);
    if (culprit) culprit.child.note(`The command was ended: ${reason}`);
    else tell(`What an earlier command left running was ended: ${reason}`);
    this.#isKilling = true;
    void this.kill(new Set([excess.tag])).then(() => {
      this.#isKilling = false;
      // Files in /dev/shm outlive their processes.
      if (this.isEmpty) void this.end(null);
    });
  }

  /** Every process of a PID namespace dies with its first. */
  end(cause: string | null): Promise<void> {
    this.#cause ??= cause;
    this.#isEnding = true;
    if (this.#init) signalProcess(this.#init.pid, "SIGKILL");
    else if (this.#process.pid && this.#process.exitCode === null) signalProcess(-this.#process.pid, "SIGKILL");
    return this.ended;
  }

  async #adopt(pid: number): Promise<void> {
    if (this.#isEnding) return;
    checkMounts(pid, this.spec.mounts);
    this.#init = { pid, root: openSync(`/proc/${pid}/root`, constants.O_DIRECTORY) };
    if (this.spec.ownNetwork) this.network = openSync(`/proc/${pid}/ns/net`, "r");
    setPriority(pid, Math.min(getPriority() + NICER_BY, os.priority.PRIORITY_LOW));
    try {
      writeFileSync(`/proc/${pid}/oom_score_adj`, OOM_SCORE);
    } catch {
      // The server's own score is higher still, and commands inherit it.
    }
    if (this.network !== null) await this.#events.onNetwork(this.network);
    this.#isReady = true;
  }

  /** Null once the sandbox is going. */
  #inspect<Result>(read: (root: string) => Result): Result | null {
    try {
      return this.#init && read(`/proc/self/fd/${this.#init.root}`);
    } catch {
      return null;
    }
  }

  #request(...fields: (string | number)[]): void {
    const body = `${fields.join("\0")}\0`;
    this.#process.stdin?.write(`${Buffer.byteLength(body)}\n${body}`);
  }

  #readReports(reports: Readable, onReady: () => void): void {
    let rest = "";
    reports.on("error", ignore).on("data", (data: Buffer) => {
      const lines = (rest + data).split("\n");
      rest = (lines.pop() ?? "").slice(0, MAX_REPORT_LENGTH);
      for (const [verb = "", id, ...fields] of lines.map((line) => line.split(" "))) {
        if (verb === "ready") onReady();
        else this.#receive(verb, Number(id), fields);
      }
    });
  }

  #receive(verb: string, id: number, fields: string[]): void {
    if (verb === "empty" && id === this.#lastId && this.#commands.size === 0) {
      this.isEmpty = true;
      this.#events.onEmpty();
    }
    const child = this.#commands.get(id)?.child;
    if (verb === "started") this.#openPipes(id, child, fields.map(Number));
    if (verb === "exited" || verb === "failed") this.#commands.delete(id);
    if (verb === "exited") child?.exited(Number(fields[0]) || 0);
    if (verb === "failed") child?.fail(`The sandbox cannot start another process: ${fields.join(" ")}`);
  }

  #openPipes(id: number, child: Child | undefined, [stdout = -1, stderr = -1, stdin = -1]: number[]): void {
    const pathOf = (fd: number): string => `/proc/${this.#init?.pid}/fd/${fd}`;
    try {
      child?.readPipe(pathOf(stdout), "stdout");
      if (stderr >= 0) child?.readPipe(pathOf(stderr), "stderr");
      if (stdin >= 0) {
        const fd = openSync(pathOf(stdin), constants.O_WRONLY | constants.O_NONBLOCK);
        child?.writeTo(new Socket({ fd, readable: false, writable: true }));
      }
    } catch (error) {
      child?.note(`The command's output could not be read: ${messageOf(error)}`);
      this.#request("signal", id, os.signals.SIGKILL);
    }
    this.#request("opened", id);
  }

  #finish(errors: string): void {
    const remedy = /namespace|uid map|RTM_NEW|mount proc/.test(errors) ? `\n${NAMESPACES_REMEDY}` : "";
    const unexpected = this.#init ? `The sandbox ended. ${errors}` : `The sandbox did not start: ${errors}${remedy}`;
    const cause = this.#isEnding ? this.#cause : unexpected.trim();
    for (const { child } of this.#commands.values()) {
      if (cause) child.note(cause);
      child.exited(this.#init || this.#isEnding ? 128 + os.signals.SIGKILL : 127);
    }
    this.#commands.clear();
    for (const fd of [this.#init?.root, this.network]) if (typeof fd === "number") closeSync(fd);
    this.#init = null;
    this.network = null;
    this.#isEnding = true;
    this.#events.onEnd();
  }
}
