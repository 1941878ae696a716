// The stdio transport: one client, one JSON message a line. When it stops reading, its threads wait for it.
import type { Readable, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Transport } from "../../actors/connection.ts";
import { invalidRequest } from "../protocol/errors.ts";
import { errorLine } from "../protocol/wire.ts";
import { type Deferred, deferred, ignore } from "../support/deferred.ts";
import { LineReader } from "./line-reader.ts";
import type { Server } from "./server.ts";

export const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;

/** Past the first, model streams are slowed. Past the second, no more requests are read either. */
const BEHIND_BYTES = 256 * 1024;
const STALLED_BYTES = 32 * 1024 * 1024;
/** How long a client that has stopped reading can hold up the exit. */
const FLUSH_TIMEOUT_MS = 5000;

class StreamTransport implements Transport {
  readonly #input: Readable;
  readonly #output: Writable;
  #batch = "";
  #caughtUp: Deferred | null = null;

  constructor(input: Readable, output: Writable) {
    this.#input = input;
    this.#output = output;
    const resume = (): void => {
      this.#caughtUp?.resolve();
      this.#caughtUp = null;
      input.resume();
    };
    output.on("drain", resume).on("error", resume);
  }

  /** All that is said in one turn of the event loop is one write. */
  write(lines: string): void {
    if (this.#batch === "") setImmediate(() => this.flush());
    this.#batch += lines;
    if (this.#batch.length > BEHIND_BYTES) this.flush();
  }

  flush(): void {
    if (this.#batch !== "" && this.#output.writable) this.#output.write(this.#batch);
    this.#batch = "";
    if (this.#output.writableLength > STALLED_BYTES) this.#input.pause();
  }

  drained(): Promise<void> | undefined {
    if (this.#output.writableLength <= BEHIND_BYTES || !this.#output.writableNeedDrain) return undefined;
    this.#caughtUp ??= deferred();
    return this.#caughtUp.promise;
  }
}

/** Serves until the input ends, the output breaks or `stop` resolves. Then closes the server and writes what is left. */
export async function serveStdio(
  server: Server,
  stop: Promise<unknown>,
  input: Readable = process.stdin,
  output: Writable = process.stdout,
): Promise<void> {
  const transport = new StreamTransport(input, output);
  const connection = server.connect(transport);
  const tooLong = invalidRequest(`A line may have at most ${MAX_MESSAGE_BYTES} bytes; this one is being skipped.`);
  const reader = new LineReader(
    MAX_MESSAGE_BYTES,
    (line) => connection.receive(line),
    () => transport.write(errorLine(null, tooLong)),
  );
  input.on("data", (chunk: Buffer) => reader.push(chunk));
  const broken = new Promise((resolve) => output.once("error", resolve));
  try {
    await Promise.race([finished(input, { writable: false }).then(() => reader.endLine(), ignore), broken, stop]);
  } finally {
    await server.close();
    transport.flush();
    await Promise.race([
      new Promise((resolve) => output.write("", resolve)),
      broken,
      sleep(FLUSH_TIMEOUT_MS, undefined, { ref: false }),
    ]);
  }
}
