// One process, as the launcher process sees it.
import { type ChildProcess, spawn } from "node:child_process";
import { accessSync, closeSync, constants, statSync } from "node:fs";
import { constants as os } from "node:os";
import { resolve } from "node:path";
import type { Readable, Writable } from "node:stream";
import { builtFile } from "../../../support/built-file.ts";
import type { ProcessExit } from "../../process.ts";
import { tagged } from "./descendants.ts";
import { FloodLimiter } from "./flood-limiter.ts";
import { type LauncherReport, OUTPUT_WINDOW_BYTES, type OutputStream, type SpawnSpec } from "./messages.ts";
import { takePipe } from "./pipe-pool.ts";

/** How long after an exit to wait for the end of the output, which a background process may hold open for ever. */
const DRAIN_MS = 100;
/** More than the kernel and the stream can be holding when a process exits. */
const DRAIN_BYTES = 2 * 1024 * 1024;

const ignore = (): void => {};

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function findProgram({ command, cwd, env }: SpawnSpec): string {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`the folder ${cwd} does not exist`);
  const folders = command.includes("/") ? [""] : (env.PATH ?? "/usr/bin:/bin").split(":");
  const program = folders.map((folder) => resolve(cwd, folder, command)).find(isExecutable);
  if (!program) throw new Error("no such program was found (ENOENT), or it is not executable");
  return program;
}

export class Child {
  readonly #id: number;
  readonly #report: (report: LauncherReport) => void;
  readonly #outputs = new Set<Readable>();
  readonly #limiter: FloodLimiter | null;
  readonly contained: boolean;
  #process: ChildProcess | null = null;
  #phase: "running" | "draining" | "ended" = "running";
  #code = 0;
  #creditBytes = OUTPUT_WINDOW_BYTES;
  #drainTimer: NodeJS.Timeout | undefined;

  constructor(id: number, { contained, io, lossy }: SpawnSpec, report: (report: LauncherReport) => void) {
    this.#id = id;
    this.contained = contained === true && io !== "pty";
    this.#limiter = lossy ? new FloodLimiter((data, gapBytes) => this.#pass("stdout", data, gapBytes)) : null;
    this.#report = report;
  }

  /** The id of its process group while it runs. Later the number may be another process's. */
  get group(): number | undefined {
    return this.#phase === "running" ? this.#process?.pid : undefined;
  }

  /** Only `merged` output has anything to wait for, so input that follows a spawn always finds its process. */
  async start(spec: SpawnSpec, tag: number): Promise<void> {
    try {
      const argv = [findProgram(spec), ...spec.args];
      const piped = spec.io === "merged" && process.platform === "linux";
      const pipe = piped ? await takePipe((data) => this.#receive("stdout", data)) : null;
      try {
        if (pipe) this.#read(pipe.reader, "stdout");
        if (this.#phase === "running") this.#spawn(spec, argv, tag, pipe?.writeFd ?? "pipe");
      } finally {
        if (pipe) closeSync(pipe.writeFd);
      }
    } catch (error) {
      this.#failToStart(spec, error);
    }
  }

  write(data: Uint8Array): void {
    const acknowledge = (): void => this.#report({ type: "written", id: this.#id });
    if (this.#process?.stdin) this.#process.stdin.write(data, acknowledge);
    else acknowledge();
  }

  endInput(): void {
    this.#process?.stdin?.end();
  }

  credit(bytes: number): void {
    this.#creditBytes += bytes;
    if (this.#creditBytes > 0) for (const output of this.#outputs) output.resume();
  }

  /** Calls off a start that is still waiting for its pipe. */
  cancelStart(): void {
    if (!this.#process) this.#end({ code: 128 + os.signals.SIGKILL, error: null });
  }

  #spawn(spec: SpawnSpec, argv: string[], tag: number, output: number | "pipe"): void {
    const { io = "pipes", cwd, env } = spec;
    const inTerminal = io === "pty";
    const direct = inTerminal ? [process.execPath, builtFile("terminal.cjs")] : argv;
    const [program = "", ...args] = spec.contained && !inTerminal ? direct : tagged(tag, direct);
    const descriptor3 = inTerminal ? JSON.stringify({ argv, cwd, env }) : spec.descriptor3;
    const child = spawn(program, args, {
      cwd,
      env: inTerminal ? {} : env,
      detached: true,
      stdio: [io === "merged" ? "ignore" : "pipe", output, output, descriptor3 ? "pipe" : "ignore"],
    });
    this.#process = child;
    child.on("error", (error) => this.#failToStart(spec, error));
    if (child.pid === undefined) return;

    child.once("exit", (code, signal) => this.#drain(code ?? 128 + (signal ? os.signals[signal] : 0)));
    child.stdin?.on("error", ignore);
    if (descriptor3) (child.stdio[3] as Writable).on("error", ignore).end(descriptor3);
    if (child.stdout) this.#read(child.stdout, "stdout");
    if (child.stderr) this.#read(child.stderr, io === "pipes" ? "stderr" : "stdout");
  }

  #read(output: Readable, stream: OutputStream): void {
    this.#outputs.add(output);
    output.on("error", ignore);
    output.on("data", (data: Buffer) => this.#receive(stream, data));
    output.once("close", () => {
      this.#outputs.delete(output);
      if (this.#phase === "draining" && this.#outputs.size === 0) this.#end({ code: this.#code, error: null });
    });
  }

  #receive(stream: OutputStream, data: Buffer): void {
    // After the end, what a background process prints is read and dropped, so that it neither blocks nor gets SIGPIPE.
    if (this.#phase === "ended") return;
    if (this.#limiter && stream === "stdout") this.#limiter.add(data);
    else this.#pass(stream, data, 0);
  }

  /** The report is serialised at once, so `data` may be a buffer that is used again. */
  #pass(stream: OutputStream, data: Buffer, gapBytes: number): void {
    this.#report({ type: "output", id: this.#id, stream, data, gapBytes });
    this.#creditBytes -= data.length;
    if (this.#creditBytes <= 0) for (const output of this.#outputs) output.pause();
  }

  #drain(code: number): void {
    this.#phase = "draining";
    this.#code = code;
    const end = (): void => this.#end({ code, error: null });
    this.credit(DRAIN_BYTES);
    if (this.#outputs.size === 0) end();
    // A late timer fires before waiting output is read; the immediate comes after.
    else this.#drainTimer = setTimeout(() => setImmediate(end), DRAIN_MS);
  }

  #failToStart({ command }: SpawnSpec, error: unknown): void {
    this.#end({ code: 127, error: `Cannot start ${command}: ${error instanceof Error ? error.message : error}` });
  }

  #end(exit: ProcessExit): void {
    if (this.#phase === "ended") return;
    this.#phase = "ended";
    this.#limiter?.flush();
    clearTimeout(this.#drainTimer);
    for (const output of this.#outputs) output.resume();
    this.#report({ type: "exit", id: this.#id, exit });
  }
}
