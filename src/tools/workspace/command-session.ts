// One running command: its item, its output, and the calls that wait on it.
import { StringDecoder } from "node:string_decoder";
import type { Environment, ProcessRequest } from "../../environment/environment.ts";
import type { NetworkListeners } from "../../environment/network.ts";
import type { ProcessExit, ProcessHandle } from "../../environment/process.ts";
import type { Item } from "../../protocol/items.ts";
import { BYTES_PER_TOKEN } from "../../protocol/model-items.ts";
import { ignore } from "../../support/deferred.ts";
import type { CallContext } from "../types.ts";
import { ClippedOutput } from "./clipped-output.ts";
import { describeRefusal, HostApprovals } from "./host-approvals.ts";

/** The most that an item's `aggregatedOutput`, or one reply to the model, holds. */
const MAX_KEPT_BYTES = 256 * 1024;
/** The most that is streamed to the client between two of the model's looks at a command. */
const MAX_STREAMED_BYTES = 1024 * 1024;
const TRUNCATED = "\n[… output truncated …]\n";

export class CommandSession {
  readonly item: Item<"commandExecution">;
  readonly hasTerminal: boolean;
  /** Rejects if the environment refuses the command. */
  readonly started: Promise<ProcessHandle>;
  exit: ProcessExit | null = null;

  readonly #context: CallContext;
  readonly #decoder = new StringDecoder();
  readonly #whole = new ClippedOutput(MAX_KEPT_BYTES);
  readonly #waiters = new Set<() => void>();
  readonly #ended: Promise<void>;
  readonly #approvals: HostApprovals;
  /** Why it was ended, if that was for its use of the network. */
  #refusal: string | null = null;
  #handle: ProcessHandle | undefined;
  #unread = new ClippedOutput(MAX_KEPT_BYTES);

  constructor(environment: Environment, request: ProcessRequest, item: Item<"commandExecution">, context: CallContext) {
    this.item = item;
    this.hasTerminal = request.io === "pty";
    this.#context = context;
    const startedAtMs = Date.now();
    this.#approvals = new HostApprovals(item.command, context);
    const network: NetworkListeners = {
      onUnlistedHost: (asked) => this.#approvals.decide(asked),
      onRefusal: (asked, reason) => this.#refuse(describeRefusal(asked, reason)),
    };
    this.started = environment.start(
      { ...request, network },
      {
        onStdout: (data) => this.#record(data),
        onGap: (bytes) => this.#recordGap(bytes),
      },
    );
    this.#ended = this.started.then(async (handle) => {
      this.#handle = handle;
      this.#finish(await handle.exit, Date.now() - startedAtMs);
    }, ignore);
  }

  type(text: string): void {
    void this.#handle?.write(text);
  }

  interrupt(): void {
    this.#handle?.signal("SIGINT");
  }

  /** Resolves once the item is complete. */
  async kill(): Promise<void> {
    await this.started.then((handle) => handle.kill(), ignore);
    await this.#ended;
  }

  /** Waits for the exit, but no longer than `yieldMs` after any question has its answer. An abort kills the command. */
  async wait(yieldMs: number, caller: CallContext): Promise<void> {
    const { signal } = caller;
    if (signal.aborted) return this.kill();
    const kill = (): void => void this.kill();
    signal.addEventListener("abort", kill);
    this.#approvals.caller = caller;
    await this.#untilExit(yieldMs);
    for (let { answered } = this.#approvals; answered; { answered } = this.#approvals) {
      await answered;
      await this.#untilExit(yieldMs);
    }
    this.#approvals.caller = null;
    signal.removeEventListener("abort", kill);
  }

  async #untilExit(timeoutMs: number): Promise<void> {
    if (this.exit) return;
    await new Promise<void>((resolve) => {
      const stop = (): void => {
        clearTimeout(timer);
        this.#waiters.delete(stop);
        resolve();
      };
      const timer = setTimeout(stop, timeoutMs);
      this.#waiters.add(stop);
    });
  }

  /** Tells the model how the command stands, and what it has printed since the last report. */
  report(waitedMs: number, maxTokens: number): string {
    const output = this.#unread;
    this.#unread = new ClippedOutput(MAX_KEPT_BYTES);
    return [
      `Wall time: ${(waitedMs / 1000).toFixed(3)} seconds`,
      this.exit
        ? `Process exited with code ${this.exit.code}`
        : `Process running with session ID ${this.item.processId}`,
      "Output:",
      output.text(maxTokens * BYTES_PER_TOKEN),
    ].join("\n");
  }

  #record(data: Buffer): void {
    const streamed = this.#unread.totalBytes < MAX_STREAMED_BYTES;
    this.#whole.add(data);
    this.#unread.add(data);
    if (!streamed) return;
    const cut = this.#unread.totalBytes >= MAX_STREAMED_BYTES;
    this.#stream(cut ? `${this.#decoder.end(data)}${TRUNCATED}` : this.#decoder.write(data));
  }

  #stream(delta: string): void {
    if (delta) this.#context.notify("item/commandExecution/outputDelta", { itemId: this.item.id, delta });

    const caughtUp = this.#context.backpressure();
    if (!caughtUp) return;
    const resume = (): void => this.#handle?.resume();
    this.#handle?.pause();
    caughtUp.then(resume, resume);
  }

  #recordGap(bytes: number): void {
    if (this.#unread.totalBytes < MAX_STREAMED_BYTES) this.#stream(`${this.#decoder.end()}${TRUNCATED}`);
    this.#whole.skip(bytes);
    this.#unread.skip(bytes);
  }

  /** A command that the model waits on is ended, since programs hide or retry a 403. One in the background goes on. */
  #refuse(cause: string): void {
    if (this.exit || this.#refusal) return;
    if (!this.#approvals.caller) {
      this.#record(Buffer.from(`[${cause}]\n`));
      return;
    }
    this.#refusal = `${cause} The command was ended.`;
    void this.kill();
  }

  #finish(ending: ProcessExit, durationMs: number): void {
    const exit = this.#refusal ? { code: -1, error: this.#refusal } : ending;
    if (exit.error) this.#record(Buffer.from(`${exit.error}\n`));
    this.exit = exit;
    const status = exit.code === 0 ? "completed" : "failed";
    const aggregatedOutput = this.#whole.text();
    this.#context.completeItem({ ...this.item, status, aggregatedOutput, exitCode: exit.code, durationMs });
    for (const stop of this.#waiters) stop();
  }
}
