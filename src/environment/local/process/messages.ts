// What a Launcher and its launcher process say to each other.
import type { ProcessExit, ProcessIo } from "../../process.ts";
import type { FileWrite, TransactionOutcome } from "../files/transaction.ts";

export interface SpawnSpec {
  /** A path, or a name to look up on the PATH of `env`. */
  command: string;
  args: string[];
  cwd: string;
  /** The whole environment: nothing is inherited. */
  env: Record<string, string>;
  io?: ProcessIo;
  /** A flood of output may be thinned. */
  lossy?: boolean;
  /** Bytes that the program can read from descriptor 3. A terminal has no such descriptor. */
  descriptor3?: Uint8Array;
  /** The program ends its own descendants when it dies, as a PID namespace does, so they need no tracking. */
  contained?: boolean;
}

export type OutputStream = "stdout" | "stderr";

export type LauncherRequest =
  | { type: "spawn"; id: number; spec: SpawnSpec }
  | { type: "write"; id: number; data: Uint8Array }
  | { type: "endInput"; id: number }
  | { type: "credit"; id: number; bytes: number }
  | { type: "signal"; id: number; signal: NodeJS.Signals }
  | { type: "transact"; home: string; writes: FileWrite[] }
  | { type: "kill"; ids: readonly number[] };

export type LauncherReport =
  | { type: "output"; id: number; stream: OutputStream; data: Buffer; gapBytes: number }
  | { type: "written"; id: number }
  | { type: "exit"; id: number; exit: ProcessExit }
  | { type: "transacted"; outcome: TransactionOutcome }
  | { type: "killed" };

/** A process is no longer read once this much of its output is on its way to, or waiting in, the parent. */
export const OUTPUT_WINDOW_BYTES = 512 * 1024;
