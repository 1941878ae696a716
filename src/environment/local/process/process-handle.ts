import type { OutputListeners, ProcessExit, ProcessHandle, TerminalSize } from "../../process.ts";
import { type LauncherReport, type LauncherRequest, OUTPUT_WINDOW_BYTES } from "./messages.ts";

interface LauncherLink {
  send(request: LauncherRequest): void;
  kill(id: number): Promise<void>;
}

/** A process that a Launcher started. */
export class LaunchedProcess implements ProcessHandle {
  /** Names the process to its Launcher; it is no pid. */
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

  resize(size: TerminalSize): void {
    this.#send({ type: "resize", id: this.id, size });
  }

  kill(): Promise<void> {
    return this.#link.kill(this.id);
  }

  receive(report: LauncherReport): void {
    if (report.type === "output") this.#deliver(report);
    else if (report.type === "written") this.#writes.shift()?.();
    else if (report.type === "exit") {
      this.#settle?.(report.exit);
      this.#settle = null;
      for (const resolve of this.#writes.splice(0)) resolve();
    }
  }

  #deliver({ stream, data, gapBytes }: Extract<LauncherReport, { type: "output" }>): void {
    if (gapBytes > 0) this.#listeners.onGap?.(gapBytes);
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
