// A running program, wherever it runs.

/**
 * - `pipes` (the default): stdin, stdout and stderr are three byte streams.
 * - `merged`: stdin is empty, and both outputs arrive as stdout, in the order written.
 * - `pty`: a terminal, whose output arrives as stdout.
 */
export type ProcessIo = "pipes" | "merged" | "pty";

export interface TerminalSize {
  rows: number;
  cols: number;
}

export const DEFAULT_TERMINAL_SIZE: TerminalSize = { rows: 40, cols: 120 };

export interface ProcessExit {
  /** As a shell reports it: 128 plus the signal's number after a signal, and 127 if the program never started. */
  code: number;
  /** Why the program could not start or was ended, or what else befell its sandbox. */
  error: string | null;
}

export interface OutputListeners {
  onStdout?(data: Buffer): void;
  onStderr?(data: Buffer): void;
  /** This much of a lossy process's stdout was dropped. At least `FLOOD_TAIL_BYTES` of output follow. */
  onGap?(bytes: number): void;
}

export const FLOOD_TAIL_BYTES = 128 * 1024;

/** No method throws or rejects, and after the exit only `kill` does anything. */
export interface ProcessHandle {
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
  /** Does nothing unless the process has a terminal. */
  resize(size: TerminalSize): void;
  /** Kills it and all that it started, even if it has itself exited, and waits for its exit. */
  kill(): Promise<void>;
}
