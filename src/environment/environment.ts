// The only way to the machine where an agent works. Every path is absolute, and is that machine's.
// A failure that a user or a model can cause is a HeddleError.
import type { ThreadConfig } from "../protocol/runtime.ts";
import type { NetworkListeners } from "./network.ts";
import type { OutputListeners, ProcessHandle, ProcessIo, TerminalSize } from "./process.ts";

/** The part of an environment that finds AGENTS.md, skills and a repository. It follows symlinks. */
export interface FileReader {
  /** Null if neither is there. */
  kind(path: string): Promise<"file" | "folder" | null>;
  realPath(path: string): Promise<string>;
  /** The sorted names in a folder; none if it is no folder. */
  names(path: string): Promise<string[]>;
  /** The start of a regular file, without a byte order mark and with Unix line ends; null if there is no such file. */
  text(path: string, maxBytes: number): Promise<string | null>;
}

/** What a thread may do with a path. The user can approve the use of a `hidden` one, but never of a `denied` one. */
export type Access = "denied" | "hidden" | "read" | "write";

export interface FileContent {
  /** For a symlink, where it points. */
  bytes: Buffer;
  /** Null for a symlink, and for a file that is yet to be made. */
  stats: { mode: number; uid: number; gid: number } | null;
  isSymlink?: true;
}

/** Null stands for no file. */
export interface FileChange {
  /** A real path. */
  path: string;
  before: FileContent | null;
  after: FileContent | null;
}

export interface Consent {
  /** The user has agreed, or will be asked before anything comes of it. Only a denied path is then refused. */
  approved?: boolean;
}

export interface ShellScript {
  script: string;
  shell: string;
  /** Whether it gets what the user's login profile sets up. */
  login: boolean;
}

export interface ProcessRequest {
  program: ShellScript | { argv: [string, ...string[]] };
  cwd: string;
  /** Added to the variables that the thread's policy passes on. Null removes one. */
  env?: Record<string, string | null>;
  io?: ProcessIo;
  size?: TerminalSize;
  network?: NetworkListeners;
  /** Calls off a start that is still being prepared. */
  signal?: AbortSignal;
  /** The caller keeps only the ends of long output, so a flood may arrive with gaps. See `onGap`. */
  lossy?: boolean;
}

/** A value that programs may use, and that the model is not to be sent. */
export interface Secret {
  name: string;
  value: string;
}

/** A machine under one thread's policy. */
export interface Environment extends FileReader {
  /** Where the thread works. */
  readonly cwd: string;
  /** The user's shell. */
  readonly shell: string;
  /** Whether a sandbox enforces the policy. False under full access, and when the client provides the sandbox. */
  readonly confined: boolean;
  /** The same machine with no policy, for what the user has configured, named or approved. */
  unconfined(): Environment;

  /** A program that is not there is reported through the handle's `exit`. */
  start(request: ProcessRequest, listeners: OutputListeners): Promise<ProcessHandle>;

  /** Those of the workspace's dotenv files, as they are now and as they have been. */
  secrets(): Promise<Secret[]>;

  access(realPath: string): Promise<Access>;
  /** Reads a regular file or a symlink, and follows none on the way. Null if nothing is there. */
  read(realPath: string, maxBytes: number, consent?: Consent): Promise<FileContent | null>;
  /**
   * Makes all of the changes or none, even if the server is killed meanwhile.
   * Returns false, having made none, if a file is no longer as its `before` says.
   */
  write(changes: readonly FileChange[], consent?: Consent): Promise<boolean>;
}

/** What one thread holds on a machine. It lasts while the thread's settings change. */
export interface Executor {
  environment(config: ThreadConfig): Environment;
  /** Ends every process, with whatever earlier ones left running. New ones can still be started. */
  endProcesses(): Promise<void>;
  /** Ends every process and releases all else. */
  close(): Promise<void>;
}
