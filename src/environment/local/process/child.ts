// One program's input, output and end, as the launcher process sees them, whether or not it runs in a sandbox.
import type { Readable, Writable } from "node:stream";
import type { TerminalSize } from "../../process.ts";
import { FloodLimiter } from "./flood-limiter.ts";
import { type LauncherReport, OUTPUT_WINDOW_BYTES, type OutputStream, type SpawnSpec } from "./messages.ts";
import { readPipe } from "./pipe-pool.ts";

/** How long after an exit to wait for the end of the output, which a background process may hold open for ever. */
const DRAIN_MS = 100;
/** More than the kernel and the stream can be holding when a process exits. */
const DRAIN_BYTES = 2 * 1024 * 1024;

const ignore = (): void => {};

export interface ChildControl {
  signal(signal: NodeJS.Signals): void;
  resize(size: TerminalSize): void;
}

export class Child {
  /** Set by whoever starts the program. */
  control: ChildControl | null = null;
  readonly #id: number;
  readonly #report: (report: LauncherReport) => void;
  readonly #outputs = new Set<Readable>();
  readonly #limiter: FloodLimiter | null;
  readonly #notes: string[] = [];
  #stdin: Writable | null = null;
  /** Input that came before there was a stdin. Null if none is to come. */
  #earlyInput: (() => void)[] | null;
  #phase: "running" | "draining" | "ended" = "running";
  #code = 0;
  #creditBytes = OUTPUT_WINDOW_BYTES;
  #drainTimer: NodeJS.Timeout | undefined;

  constructor(id: number, { io, lossy }: SpawnSpec, report: (report: LauncherReport) => void) {
    this.#id = id;
    this.#report = report;
    this.#limiter = lossy ? new FloodLimiter((data, gapBytes) => this.#pass("stdout", data, gapBytes)) : null;
    this.#earlyInput = io === "merged" ? null : [];
  }

  get isRunning(): boolean {
    return this.#phase === "running";
  }

  write(data: Uint8Array): void {
    const acknowledge = (): void => this.#report({ type: "written", id: this.#id });
    if (this.#earlyInput) this.#earlyInput.push(() => this.write(data));
    else if (this.#stdin) this.#stdin.write(data, acknowledge);
    else acknowledge();
  }

  endInput(): void {
    if (this.#earlyInput) this.#earlyInput.push(() => this.endInput());
    else this.#stdin?.end();
  }

  credit(bytes: number): void {
    this.#creditBytes += bytes;
    if (this.#creditBytes > 0) for (const output of this.#outputs) output.resume();
  }

  writeTo(stdin: Writable): void {
    const early = this.#earlyInput ?? [];
    this.#stdin = stdin.on("error", ignore);
    this.#earlyInput = null;
    for (const replay of early) replay();
  }

  read(output: Readable, stream: OutputStream): void {
    this.#track(output.on("data", (data: Buffer) => this.#receive(stream, data)));
  }

  /** Reads the pipe that has this name under /proc. */
  readPipe(path: string, stream: OutputStream): Readable {
    return this.#track(readPipe(path, (data) => this.#receive(stream, data)));
  }

  /** Adds to what the caller is told at the end. */
  note(text: string): void {
    this.#notes.push(text);
  }

  /** The program never started. */
  fail(cause: string): void {
    this.note(cause);
    this.exited(127);
  }

  exited(code: number): void {
    if (this.#phase !== "running") return;
    this.#phase = "draining";
    this.#code = code;
    this.control = null;
    this.credit(DRAIN_BYTES);
    if (this.#outputs.size === 0) this.#end();
    // A late timer fires before waiting output is read; the immediate comes after.
    else this.#drainTimer = setTimeout(() => setImmediate(() => this.#end()), DRAIN_MS);
  }

  #track(output: Readable): Readable {
    this.#outputs.add(output);
    return output.on("error", ignore).once("close", () => {
      this.#outputs.delete(output);
      if (this.#phase === "draining" && this.#outputs.size === 0) this.#end();
    });
  }

  #receive(stream: OutputStream, data: Buffer): void {
    // After the end, what a background process prints is read and dropped, so that it neither blocks nor gets SIGPIPE.
    if (this.#phase === "ended") return;
    if (this.#limiter && stream === "stdout") this.#limiter.add(data);
    else this.#pass(stream, data, 0);
  }

  /** `data` may be a buffer that is used again before the report is sent. */
  #pass(stream: OutputStream, data: Buffer, gapBytes: number): void {
    this.#report({ type: "output", id: this.#id, stream, data: Buffer.from(data), gapBytes });
    this.#creditBytes -= data.length;
    if (this.#creditBytes <= 0) for (const output of this.#outputs) output.pause();
  }

  #end(): void {
    if (this.#phase === "ended") return;
    this.#phase = "ended";
    this.#limiter?.flush();
    clearTimeout(this.#drainTimer);
    this.#stdin?.destroy();
    for (const output of this.#outputs) output.resume();
    this.#report({ type: "exit", id: this.#id, exit: { code: this.#code, error: this.#notes.join("\n") || null } });
  }
}
