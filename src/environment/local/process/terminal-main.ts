// Runs one program in a terminal, relaying it to stdin and stdout.
//
// Each terminal has a process of its own because node-pty leaves the master side open across exec. In the launcher,
// every later command would inherit the means to type into this terminal.
import { readSync } from "node:fs";
import { Socket } from "node:net";
import { type IPty, spawn } from "@lydell/node-pty";
import type { TerminalSize } from "../../process.ts";

/** node-pty drops unread output 200 ms after an exit, so a paused terminal checks for one more often than that. */
const EXIT_POLL_MS = 80;

/** With the members that node-pty has on Unix but does not declare. */
type Terminal = IPty & { fd: number; on(event: "end", listener: () => void): void };

interface TerminalSpec extends TerminalSize {
  argv: [string, ...string[]];
  cwd: string;
  env: Record<string, string>;
}

function relay({ argv: [program, ...args], ...options }: TerminalSpec): Terminal {
  const terminal = spawn(program, args, { ...options, encoding: null }) as Terminal;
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
  return terminal;
}

// Descriptor 3 brings lines of JSON: the spec, then each new size.
let terminal: Terminal | undefined;
let rest = "";
new Socket({ fd: 3, writable: false }).setEncoding("utf8").on("data", (text: string) => {
  const lines = (rest + text).split("\n");
  rest = lines.pop() ?? "";
  for (const message of lines.map((line): TerminalSpec => JSON.parse(line))) {
    if (terminal) terminal.resize(message.cols, message.rows);
    else terminal = relay(message);
  }
});
