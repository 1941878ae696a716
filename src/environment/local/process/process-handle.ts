import {
  type LauncherReport,
  type LauncherRequest,
  OUTPUT_WINDOW_BYTES,
  type OutputStream,
  type ProcessExit,
} from "./messages.ts";

export interface OutputListeners {
  onStdout?(data: Buffer): void;
  onStderr?(data: Buffer): void;
}

/** A process that a Launcher started. No method throws or rejects, and after the exit only `kill` does anything. */
export interface ProcessHandle {
  /** Names the process to its Launcher; it is no pid. */
  readonly id: number;
  /** Settles after the last output has been delivered. */
  readonly exit: Promise<ProcessExit>;
  /** Settles once the process has taken the bytes, or never will. Await it to write no faster than the process reads. */
  write(data: string | Uint8Array): Promise<void>;
  endInput(): void;
  /** Output already on its way, up to half a megabyte, is still delivered; then the process blocks. */
  pause(): void;
  resume(): void;
  /** Signals its process group, to ask it to stop. */
  signal(signal: NodeJS.Signals): void;
  /** Kills it and all that it started, even if it has itself exited, and waits for its exit. */
  kill(): Promise<void>;
}

interface LauncherLink {
  send(request: LauncherRequest): void;
  kill(ids: readonly number[]): Promise<void>;
}

export class RemoteProcess implements ProcessHandle {
  readonly id: number;
  readonly exit: Promise<ProcessExit>;
  readonly #link: LauncherLink;
  readonly #listeners: OutputListeners;
  readonly #writes: (() => void)[] = [];
  /** Null once the process has ended. */
  #settle: ((exit: ProcessExit) => void) | null = null;
  #paused = false;
  #consumedBytes = 0;

  constructor(id: number, link: LauncherLink, listeners: OutputListeners) {
    this.id = id;
    this.#link = link;
    this.#listeners = listeners;
    this.exit = new Promise((resolve) => {
      this.#settle = resolve;
    });
  }

  write(data: string | Uint8Array): Promise<void> {
    if (!this.#settle) return Promise.resolve();
    this.#send({ type: "write", id: this.id, data: typeof data === "string" ? Buffer.from(data) : data });
    return new Promise((resolve) => this.#writes.push(resolve));
  }

  endInput(): void {
    this.#send({ type: "endInput", id: this.id });
  }

  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    this.#paused = false;
    this.#returnCredit();
  }

  signal(signal: NodeJS.Signals): void {
    this.#send({ type: "signal", id: this.id, signal });
  }

  kill(): Promise<void> {
    return this.#link.kill([this.id]);
  }

  receive(report: LauncherReport): void {
    if (report.type === "output") this.#deliver(report.stream, report.data);
    else if (report.type === "written") this.#writes.shift()?.();
    else if (report.type === "exit") {
      this.#settle?.(report.exit);
      this.#settle = null;
      for (const resolve of this.#writes.splice(0)) resolve();
    }
  }

  #deliver(stream: OutputStream, data: Buffer): void {
    if (stream === "stdout") this.#listeners.onStdout?.(data);
    else this.#listeners.onStderr?.(data);
    this.#consumedBytes += data.length;
    this.#returnCredit();
  }

  #returnCredit(): void {
    if (this.#paused || this.#consumedBytes < OUTPUT_WINDOW_BYTES / 2) return;
    this.#send({ type: "credit", id: this.id, bytes: this.#consumedBytes });
    this.#consumedBytes = 0;
  }

  #send(request: LauncherRequest): void {
    if (this.#settle) this.#link.send(request);
  }
}
