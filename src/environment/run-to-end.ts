import type { OutputListeners, ProcessExit, ProcessHandle } from "./process.ts";

export interface RunLimits {
  input?: string | Uint8Array;
  timeoutMs: number;
  /** For each stream. What comes after is dropped. */
  maxOutputBytes: number;
  signal?: AbortSignal;
}

export interface RunResult extends ProcessExit {
  stdout: Buffer;
  stderr: Buffer;
  timedOut: boolean;
  truncated: boolean;
}

/** Runs a program and collects its output. At the timeout, or on abort, it is killed with all that it started. */
export async function runToEnd(
  start: (listeners: OutputListeners) => ProcessHandle | Promise<ProcessHandle>,
  limits: RunLimits,
): Promise<RunResult> {
  let truncated = false;
  let timedOut = false;
  const collectInto = (chunks: Buffer[]): ((data: Buffer) => void) => {
    let roomBytes = limits.maxOutputBytes;
    return (data) => {
      if (roomBytes > 0) chunks.push(data.subarray(0, roomBytes));
      roomBytes -= data.length;
      truncated ||= roomBytes < 0;
    };
  };
  const stdout: Buffer[] = [];
  const stderr: Buffer[] = [];
  const handle = await start({ onStdout: collectInto(stdout), onStderr: collectInto(stderr) });
  if (limits.input) void handle.write(limits.input);
  handle.endInput();

  const kill = (): void => void handle.kill();
  const timer = setTimeout(() => {
    timedOut = true;
    kill();
  }, limits.timeoutMs);
  if (limits.signal?.aborted) kill();
  limits.signal?.addEventListener("abort", kill);
  const exit = await handle.exit;
  clearTimeout(timer);
  limits.signal?.removeEventListener("abort", kill);
  return { ...exit, stdout: Buffer.concat(stdout), stderr: Buffer.concat(stderr), timedOut, truncated };
}
