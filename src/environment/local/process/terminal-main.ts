// Runs one program in a terminal, relaying it to stdin and stdout.
//
// Each terminal has a process of its own because node-pty leaves the master side open across exec. In the launcher,
// every later command, a sandboxed one too, would inherit the means to type into this terminal.
import { closeSync, readFileSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { type IPty, spawn } from "@lydell/node-pty";

/** node-pty drops unread output 200 ms after an exit, so a paused terminal checks for one more often than that. */
const EXIT_POLL_MS = 80;

/** With the members that node-pty has on Unix but does not declare. */
type Terminal = IPty & { fd: number; on(event: "end", listener: () => void): void };

const spec: { argv: [string, ...string[]]; cwd: string; env: Record<string, string> } = JSON.parse(
  readFileSync(3, "utf8"),
);
closeSync(3);

const [program, ...args] = spec.argv;
const terminal = spawn(program, args, {
  cwd: spec.cwd,
  env: spec.env,
  cols: 120,
  rows: 40,
  encoding: null,
}) as Terminal;
// Unlike process.stdout, a socket never blocks the event loop.
const output = new Socket({ fd: 1, readable: false });

setInterval(() => {
  try {
    process.kill(terminal.pid, 0);
  } catch {
    terminal.resume();
  }
}, EXIT_POLL_MS);

terminal.onData((data) => {
  if (!output.write(data)) terminal.pause();
});
output.on("drain", () => terminal.resume());
// libuv takes a short read after a hang-up for the end, but a terminal gives out only 4 KB a read.
terminal.on("end", () => {
  try {
    for (;;) {
      const buffer = Buffer.alloc(4096);
      const bytes = readSync(terminal.fd, buffer);
      if (bytes === 0) return;
      output.write(buffer.subarray(0, bytes));
    }
  } catch {
    // EIO: the real end.
  }
});
terminal.onExit(({ exitCode, signal }) => output.write("", () => process.exit(signal ? 128 + signal : exitCode)));
process.stdin.setEncoding("utf8").on("data", (text: string) => terminal.write(text));
