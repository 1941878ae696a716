// One running command: its item, its output, and the calls that wait on it.
import { setMaxListeners } from "node:events";
import { StringDecoder } from "node:string_decoder";
import type { Launcher, ProcessExit, ProcessHandle, SpawnSpec } from "../../environment/local/process/launcher.ts";
import { sandboxRemedy } from "../../environment/local/sandbox/sandbox.ts";
import type { Item } from "../../protocol/items.ts";
import { BYTES_PER_TOKEN } from "../../protocol/model-items.ts";
import type { CallContext } from "../types.ts";
import { ClippedOutput } from "./clipped-output.ts";

const DEFAULT_OUTPUT_TOKENS = 10_000;
/** The most that an item's `aggregatedOutput`, or one reply to the model, holds. */
const MAX_KEPT_BYTES = 256 * 1024;
/** The most that is streamed to the client between two of the model's looks at a command. */
const MAX_STREAMED_BYTES = 1024 * 1024;

export class CommandSession {
  readonly id: number;
  readonly item: Item<"commandExecution">;
  readonly handle: ProcessHandle;
  readonly hasTerminal: boolean;
  /** Settles once the item is complete. */
  readonly ended: Promise<void>;
  exit: ProcessExit | null = null;

  readonly #context: CallContext;
  readonly #decoder = new StringDecoder();
  readonly #whole = new ClippedOutput(MAX_KEPT_BYTES);
  readonly #waiters = new Set<() => void>();
  #unread = new ClippedOutput(MAX_KEPT_BYTES);

  constructor(id: number, launcher: Launcher, spec: SpawnSpec, item: Item<"commandExecution">, context: CallContext) {
    this.id = id;
    this.item = item;
    this.hasTerminal = spec.io === "pty";
    this.#context = context;
    const startedAtMs = Date.now();
    this.handle = launcher.spawn(spec, { onStdout: (data) => this.#record(data) });
    this.ended = this.handle.exit.then((exit) => this.#finish(exit, Date.now() - startedAtMs));
  }

  /** Waits for the exit, but no longer than `yieldMs`. An abort kills the command. */
  async wait(yieldMs: number, signal: AbortSignal): Promise<void> {
    if (this.exit) return;
    const kill = (): void => void this.handle.kill();
    // All the calls of a reply listen to the one signal.
    setMaxListeners(0, signal);
    signal.addEventListener("abort", kill);
    await new Promise<void>((resolve) => {
      const stop = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(stop);
        resolve();
      };
      const timer = setTimeout(stop, yieldMs);
      this.#waiters.add(stop);
    });
    signal.removeEventListener("abort", kill);
  }

  /** Tells the model how the command stands, and what it has printed since the last report. */
  report(waitedMs: number, maxTokens: number | null | undefined): string {
    const output = this.#unread;
    this.#unread = new ClippedOutput(MAX_KEPT_BYTES);
    return [
      `Wall time: ${(waitedMs / 1000).toFixed(3)} seconds`,
      this.exit ? `Process exited with code ${this.exit.code}` : `Process running with session ID ${this.id}`,
      "Output:",
      output.text((maxTokens ?? DEFAULT_OUTPUT_TOKENS) * BYTES_PER_TOKEN),
    ].join("\n");
  }

  #record(data: Buffer): void {
    const streamed = this.#unread.totalBytes < MAX_STREAMED_BYTES;
    this.#whole.add(data);
    this.#unread.add(data);
    if (!streamed) return;
    const cut = this.#unread.totalBytes >= MAX_STREAMED_BYTES;
    const delta = cut ? `${this.#decoder.end(data)}\n[… output truncated …]\n` : this.#decoder.write(data);
    if (delta) this.#context.notify("item/commandExecution/outputDelta", { itemId: this.item.id, delta });

    const caughtUp = this.#context.backpressure();
    if (!caughtUp) return;
    const resume = (): void => this.handle.resume();
    this.handle.pause();
    caughtUp.then(resume, resume);
  }

  #finish(exit: ProcessExit, durationMs: number): void {
    const note = exit.error ?? (exit.code === 1 ? sandboxRemedy(this.#whole.text()) : null);
    if (note) this.#record(Buffer.from(`${note}\n`));
    this.exit = exit;
    const status = exit.code === 0 ? "completed" : "failed";
    const aggregatedOutput = this.#whole.text();
    this.#context.completeItem({ ...this.item, status, aggregatedOutput, exitCode: exit.code, durationMs });
    for (const stop of this.#waiters) stop();
  }
}
