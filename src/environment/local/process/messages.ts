// What a Launcher and its launcher process say to each other.

export interface SpawnSpec {
  /** A path, or a name to look up on the PATH of `env`. */
  command: string;
  args: string[];
  cwd: string;
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  /**
   * - `pipes` (the default): stdin, stdout and stderr are three byte streams.
   * - `merged`: stdin is empty, and both outputs arrive as stdout, in the order written.
   * - `pty`: a terminal, whose output arrives as stdout.
   */
  io?: "pipes" | "merged" | "pty";
  /** Bytes that the program can read from descriptor 3. A terminal has no such descriptor. */
  descriptor3?: Uint8Array;
  /** The program ends its own descendants when it dies, as a PID namespace does, so they need no tracking. */
  contained?: boolean;
}

export interface ProcessExit {
  /** As a shell reports it: 128 plus the signal's number after a signal, and 127 if the program never started. */
  code: number;
  /** Why the program could not start, or was lost. */
  error: string | null;
}

export type OutputStream = "stdout" | "stderr";

export type LauncherRequest =
  | { type: "spawn"; id: number; spec: SpawnSpec }
  | { type: "write"; id: number; data: Uint8Array }
  | { type: "endInput"; id: number }
  | { type: "credit"; id: number; bytes: number }
  | { type: "signal"; id: number; signal: NodeJS.Signals }
  | { type: "kill"; ids: readonly number[] };

export type LauncherReport =
  | { type: "output"; id: number; stream: OutputStream; data: Buffer }
  | { type: "written"; id: number }
  | { type: "exit"; id: number; exit: ProcessExit }
  | { type: "killed" };

/** A process is no longer read once this much of its output is on its way to, or waiting in, the parent. */
export const OUTPUT_WINDOW_BYTES = 512 * 1024;
