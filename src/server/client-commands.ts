// The programs that one connection runs with `command/exec`. Each has a sandbox of its own, and none outlives the connection.
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { Connection } from "../../actors/clients/connection.ts";
import { LocalExecutor } from "../environment/local/local-executor.ts";
import { Launcher } from "../environment/local/process/launcher.ts";
import { repositoryOf } from "../environment/local/sandbox/repositories.ts";
import type { ProcessHandle, TerminalSize } from "../environment/process.ts";
import type { CommandExecParams, CommandExecResult } from "../protocol/command-exec.ts";
import { HeddleError, invalidRequest } from "../protocol/errors.ts";
import { uuid } from "../support/uuid.ts";
import type { Services } from "./method.ts";

const MAX_RUNNING = 64;
const DEFAULT_TIMEOUT_MS = 10_000;
const DEFAULT_CAP_BYTES = 1024 * 1024;
/** The most of one stream that a reply holds, with or without a cap. */
const MAX_BUFFERED_BYTES = 32 * 1024 * 1024;
const TIMED_OUT = 124;

type Stream = "stdout" | "stderr";

interface Running {
  params: CommandExecParams;
  handle: Promise<ProcessHandle>;
}

/** One output stream: cut at its cap, then either sent as it comes or kept for the reply. */
class Capture {
  readonly #chunks: Buffer[] = [];
  readonly #send: ((data: Buffer, capReached: boolean) => void) | null;
  readonly #capBytes: number;
  #totalBytes = 0;

  constructor(capBytes: number, send: ((data: Buffer, capReached: boolean) => void) | null) {
    this.#capBytes = capBytes;
    this.#send = send;
  }

  get overflows(): boolean {
    return !this.#send && Math.min(this.#totalBytes, this.#capBytes) > MAX_BUFFERED_BYTES;
  }

  get text(): string {
    return Buffer.concat(this.#chunks).toString();
  }

  add(data: Buffer): void {
    const roomBytes = this.#capBytes - this.#totalBytes;
    this.#totalBytes += data.length;
    if (roomBytes < 0 || this.overflows) return;
    const kept = data.subarray(0, Math.min(roomBytes, data.length));
    if (this.#send) this.#send(kept, data.length > roomBytes);
    else this.#chunks.push(kept);
  }
}

class ClientCommands {
  readonly #connection: Connection;
  readonly #launcher = new Launcher();
  readonly #running = new Map<string, Running>();

  constructor(connection: Connection) {
    this.#connection = connection;
    void connection.closed.then(() => this.#launcher.close());
  }

  async exec(params: CommandExecParams, services: Pick<Services, "home" | "configs">): Promise<CommandExecResult> {
    const processId = params.processId ?? uuid();
    if (this.#running.has(processId)) throw invalidRequest(`duplicate active command/exec process id: ${processId}`);
    if (this.#running.size >= MAX_RUNNING) {
      throw new HeddleError(
        "limit_reached",
        `This connection already runs ${MAX_RUNNING} commands. Wait for one, or end one.`,
      );
    }
    const executor = new LocalExecutor(this.#launcher, services.home, { agent: null, sessionId: uuid() });
    const output = { stdout: this.#captureOf(params, "stdout"), stderr: this.#captureOf(params, "stderr") };
    const handle = this.#start(executor, params, services, output);
    this.#running.set(processId, { params, handle });
    try {
      return await this.#finish(await handle, params, output);
    } finally {
      this.#running.delete(processId);
      await executor.close();
    }
  }

  /** Resolves once the program has taken the bytes. */
  async write(processId: string, data: Buffer, close: boolean): Promise<void> {
    const { params, handle } = this.#find(processId);
    if (!params.streamStdin && !params.tty)
      throw invalidRequest(`stdin streaming is not enabled for the command ${processId}`);
    const process = await handle;
    const written = process.write(data);
    if (close) process.endInput();
    await written;
  }

  async resize(processId: string, size: TerminalSize): Promise<void> {
    const { params, handle } = this.#find(processId);
    if (!params.tty) throw invalidRequest(`the command ${processId} has no terminal`);
    (await handle).resize(size);
  }

  async terminate(processId: string): Promise<void> {
    await (await this.#find(processId).handle).kill();
  }

  #find(processId: string): Running {
    const running = this.#running.get(processId);
    if (running) return running;
    throw invalidRequest(`no active command/exec for process id ${processId}`);
  }

  #captureOf({ processId, tty, streamStdoutStderr, ...params }: CommandExecParams, stream: Stream): Capture {
    const send = (data: Buffer, capReached: boolean): void =>
      this.#connection.notify("command/exec/outputDelta", {
        processId,
        stream,
        deltaBase64: data.toString("base64"),
        capReached,
      });
    const capBytes = params.disableOutputCap ? Infinity : (params.outputBytesCap ?? DEFAULT_CAP_BYTES);
    return new Capture(capBytes, tty || streamStdoutStderr ? send : null);
  }

  async #start(
    executor: LocalExecutor,
    { command: argv, sandboxPolicy, permissionProfile: permissions, ...params }: CommandExecParams,
    { configs }: Pick<Services, "configs">,
    output: Record<Stream, Capture>,
  ): Promise<ProcessHandle> {
    // The workspace is the server's folder, wherever the program starts. That other folder can only be read.
    const { settings, runtime } = await configs.resolve({ sandboxPolicy, permissions });
    const cwd = resolve(settings.cwd, params.cwd ?? ".");
    const read = params.cwd ? [...runtime.sandbox.read, cwd, ...repositoryOf(cwd, homedir())] : runtime.sandbox.read;
    const environment = executor.environment({
      settings,
      runtime: { ...runtime, sandbox: { ...runtime.sandbox, read } },
    });
    if ((await environment.kind(cwd)) !== "folder")
      throw invalidRequest(`The folder ${cwd} does not exist, or is denied.`);
    const receive =
      (capture: Capture) =>
      (data: Buffer): void => {
        capture.add(data);
        if (capture.overflows) void handle.kill();
        const caughtUp = this.#connection.drained();
        if (!caughtUp) return;
        handle.pause();
        void caughtUp.then(() => handle.resume());
      };
    const handle = await environment.start(
      {
        program: { argv },
        cwd,
        env: params.env ?? {},
        io: params.tty ? "pty" : "pipes",
        size: params.size ?? undefined,
      },
      { onStdout: receive(output.stdout), onStderr: receive(output.stderr) },
    );
    if (!this.#connection.isOpen) void this.#launcher.close();
    if (!params.streamStdin && !params.tty) handle.endInput();
    return handle;
  }

  async #finish(
    handle: ProcessHandle,
    params: CommandExecParams,
    output: Record<Stream, Capture>,
  ): Promise<CommandExecResult> {
    let timedOut = false;
    const expire = (): void => {
      timedOut = true;
      void handle.kill();
    };
    const timer = params.disableTimeout ? undefined : setTimeout(expire, params.timeoutMs ?? DEFAULT_TIMEOUT_MS);
    const { code, error } = await handle.exit;
    clearTimeout(timer);
    if (output.stdout.overflows || output.stderr.overflows) {
      throw new HeddleError(
        "limit_reached",
        `The command printed over ${MAX_BUFFERED_BYTES} bytes, and was ended. Use streamStdoutStderr.`,
      );
    }
    if (error) output.stderr.add(Buffer.from(`${error}\n`));
    return { exitCode: timedOut ? TIMED_OUT : code, stdout: output.stdout.text, stderr: output.stderr.text };
  }
}

const byConnection = new WeakMap<Connection, ClientCommands>();

export const commandsOf = (connection: Connection): ClientCommands =>
  byConnection.getOrInsertComputed(connection, () => new ClientCommands(connection));
