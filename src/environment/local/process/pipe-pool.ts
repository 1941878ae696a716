// Real pipes for commands' output. Node hands a child sockets, and on Linux `echo > /dev/stderr` fails on a socket.
// Node cannot create a pipe, so a shell creates one and the pool opens it through /proc, anew for each command.
import { spawn } from "node:child_process";
import { closeSync, constants, openSync } from "node:fs";
import { Socket } from "node:net";
import type { Readable } from "node:stream";

const MAX_IDLE_PIPES = 64;
const HOLD_A_PIPE = 'exec 3<&0; : | { exec 4<&0; read -r pid rest </proc/self/stat; echo "$pid"; read -r rest <&3; }';
const READ = constants.O_RDONLY | constants.O_NONBLOCK;

const readBuffer = Buffer.allocUnsafeSlow(64 * 1024);
const idle: number[] = [];

async function createPipe(): Promise<number> {
  const shell = spawn("/bin/sh", ["-c", HOLD_A_PIPE], { stdio: ["pipe", "pipe", "ignore"], env: {} });
  const pid = await new Promise<number>((resolve, reject) => {
    shell.once("error", reject).once("close", () => reject(new Error("/bin/sh could not create a pipe")));
    shell.stdout?.once("data", (line: Buffer) => resolve(Number(line.toString())));
  });
  try {
    return openSync(`/proc/${pid}/fd/4`, READ);
  } finally {
    shell.stdin?.destroy();
  }
}

/** Opens a pipe by its name under /proc. All reads share one buffer, so a flood makes no garbage: `onData` must copy. */
export function readPipe(path: string, onData: (data: Buffer) => void): Socket {
  const callback = (bytes: number): boolean => {
    onData(readBuffer.subarray(0, bytes));
    return true;
  };
  return new Socket({
    fd: openSync(path, READ),
    readable: true,
    writable: false,
    onread: { buffer: readBuffer, callback },
  });
}

/**
 * Lends a pipe to `read`, which opens it by its path, and returns a descriptor to write to, which the caller closes.
 * The pipe is used again only if the reader reaches its end, so it has no writer left.
 */
export async function takePipe(read: (path: string) => Readable): Promise<number> {
  const keeper = idle.pop() ?? (await createPipe());
  const path = `/proc/self/fd/${keeper}`;
  const writeFd = openSync(path, constants.O_WRONLY);
  const reader = read(path);
  reader.once("close", () => {
    if (reader.readableEnded && idle.length < MAX_IDLE_PIPES) idle.push(keeper);
    else closeSync(keeper);
  });
  return writeFd;
}
