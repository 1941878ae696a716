// What a Launcher and its launcher process say to each other.
import type { ProcessExit, ProcessIo, TerminalSize } from "../../process.ts";
import type { FileWrite, TransactionOutcome } from "../files/transaction.ts";

/** On a sandbox's own loopback, above the range that the kernel hands out. */
export const PROXY_PORTS = { http: 61080, socks: 61081 };
export type ProxyProtocol = keyof typeof PROXY_PORTS;

export interface SandboxLimits {
  /** Threads count too. */
  maxProcesses: number;
  maxMemoryMb: number;
}

/** A bubblewrap that lasts between commands. */
export interface SandboxSpec {
  /** Whose it is. No two owners share one. */
  owner: string;
  /** A running sandbox of the owner serves if it has the same. */
  fingerprint: string;
  /** What runs bubblewrap, if something must be mounted first. */
  wrapper: string[];
  bwrap: string;
  perl: string;
  options: string[];
  /** What each mount of `options` shows or covers. A file that is replaced gives another fingerprint. */
  mounts: { path: string; shows: boolean; inode: string; bornAtMs: number }[];
  /** A loopback of its own, in place of the host's network. */
  ownNetwork: boolean;
  /** The owner is sent sockets that listen at `PROXY_PORTS` of that loopback. */
  proxied?: boolean;
  /** Where the kernel cannot tell a sandbox's own from the host's, `own` comes to `none`. */
  unixSockets: "own" | "none" | "all";
  limits: SandboxLimits;
}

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
  size?: TerminalSize;
  sandbox?: SandboxSpec;
}

export type OutputStream = "stdout" | "stderr";

export type LauncherRequest =
  | { type: "spawn"; id: number; spec: SpawnSpec }
  | { type: "write"; id: number; data: Uint8Array }
  | { type: "endInput"; id: number }
  | { type: "credit"; id: number; bytes: number }
  | { type: "signal"; id: number; signal: NodeJS.Signals }
  | { type: "resize"; id: number; size: TerminalSize }
  /** The folder is removed when its owner is released, or when the launcher ends. */
  | { type: "keepFolder"; owner: string; path: string }
  | { type: "transact"; home: string; writes: FileWrite[] }
  /** `owner` also ends that owner's sandboxes, and with `release` removes its folder. */
  | { type: "kill"; serial: number; ids: readonly number[]; owner?: string; release?: boolean };

export type LauncherReport =
  | { type: "output"; id: number; stream: OutputStream; data: Buffer; gapBytes: number }
  | { type: "written"; id: number }
  | { type: "exit"; id: number; exit: ProcessExit }
  /** It comes with the listening socket. */
  | { type: "listening"; owner: string; network: number; protocol: ProxyProtocol }
  | { type: "networkEnded"; network: number }
  | { type: "transacted"; outcome: TransactionOutcome }
  | { type: "killed"; serial: number };

/** A process is no longer read once this much of its output is on its way to, or waiting in, the parent. */
export const OUTPUT_WINDOW_BYTES = 512 * 1024;
