// Starts a program as a child of the launcher process itself.
import { spawn } from "node:child_process";
import { accessSync, closeSync, constants, statSync } from "node:fs";
import { constants as os } from "node:os";
import { resolve } from "node:path";
import type { Writable } from "node:stream";
import { messageOf } from "../../../protocol/errors.ts";
import { builtFile } from "../../../support/built-file.ts";
import { DEFAULT_TERMINAL_SIZE } from "../../process.ts";
import type { Child } from "./child.ts";
import { signalProcess, tagged } from "./descendants.ts";
import type { SpawnSpec } from "./messages.ts";
import { takePipe } from "./pipe-pool.ts";

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function findProgram({ command, cwd, env }: SpawnSpec): string {
  if (!statSync(cwd, { throwIfNoEntry: false })?.isDirectory()) throw new Error(`the folder ${cwd} does not exist`);
  const folders = command.includes("/") ? [""] : (env.PATH ?? "/usr/bin:/bin").split(":");
  const program = folders.map((folder) => resolve(cwd, folder, command)).find(isExecutable);
  if (!program) throw new Error("no such program was found (ENOENT), or it is not executable");
  return program;
}

export class HostProcess {
  readonly #child: Child;
  #pid: number | undefined;

  constructor(child: Child) {
    this.#child = child;
  }

  /** The id of its process group while it runs. Later the number may be another process's. */
  get group(): number | undefined {
    return this.#child.isRunning ? this.#pid : undefined;
  }

  async start(spec: SpawnSpec, tag: number): Promise<void> {
    try {
      const argv = [findProgram(spec), ...spec.args];
      const piped = spec.io === "merged" && process.platform === "linux";
      const writeFd = piped ? await takePipe((path) => this.#child.readPipe(path, "stdout")) : null;
      try {
        if (this.#child.isRunning) this.#spawn(spec, argv, tag, writeFd ?? "pipe");
      } finally {
        if (writeFd !== null) closeSync(writeFd);
      }
    } catch (error) {
      this.#fail(spec, error);
    }
  }

  /** Calls off a start that is still waiting for its pipe. */
  cancelStart(): void {
    if (this.#pid === undefined) this.#child.exited(128 + os.signals.SIGKILL);
  }

  #spawn(spec: SpawnSpec, argv: string[], tag: number, output: number | "pipe"): void {
    const { io = "pipes", cwd, env, size = DEFAULT_TERMINAL_SIZE } = spec;
    const child = this.#child;
    const inTerminal = io === "pty";
    const [program = "", ...args] = tagged(tag, inTerminal ? [process.execPath, builtFile("terminal.cjs")] : argv);
    const started = spawn(program, args, {
      cwd,
      env: inTerminal ? {} : env,
      detached: true,
      stdio: [io === "merged" ? "ignore" : "pipe", output, output, inTerminal ? "pipe" : "ignore"],
    });
    started.on("error", (error) => this.#fail(spec, error));
    const { pid } = started;
    if (pid === undefined) return;
    this.#pid = pid;

    const terminal = (started.stdio[3] as Writable | null)?.on("error", () => {});
    terminal?.write(`${JSON.stringify({ argv, cwd, env, ...size })}\n`);
    child.control = {
      signal: (signal) => signalProcess(-pid, signal),
      resize: (next) => terminal?.write(`${JSON.stringify(next)}\n`),
    };
    started.once("exit", (code, signal) => {
      terminal?.destroy();
      child.exited(code ?? 128 + (signal ? os.signals[signal] : 0));
    });
    if (started.stdin) child.writeTo(started.stdin);
    if (started.stdout) child.read(started.stdout, "stdout");
    if (started.stderr) child.read(started.stderr, io === "pipes" ? "stderr" : "stdout");
  }

  #fail({ command }: SpawnSpec, error: unknown): void {
    this.#child.fail(`Cannot start ${command}: ${messageOf(error)}`);
  }
}
