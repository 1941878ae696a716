// The stdio transport: one client, one JSON message a line. When it stops reading, its threads wait for it.

import type { Readable, Writable } from "node:stream";
import { setImmediate as nextTurnOfLoop, setTimeout as sleep } from "node:timers/promises";
import type { Connection, Transport } from "../../actors/clients/connection.ts";
import { invalidRequest } from "../protocol/errors.ts";
import { MAX_MESSAGE_BYTES } from "../protocol/json-limits.ts";
import { errorLine } from "../protocol/wire.ts";
import { type Deferred, deferred } from "../support/deferred.ts";
import { LineReader } from "../support/line-reader.ts";
import { logIfBug } from "../support/log.ts";
import type { Server } from "./server.ts";

/** Past the first, model streams are slowed. Past the second, no more requests are read either. */
const BEHIND_BYTES = 256 * 1024;
const STALLED_BYTES = 32 * 1024 * 1024;
/** A burst of requests is taken in slices, so that the workers start on the first while the rest are read. */
const LINES_AT_ONCE = 16;
/** How long a client that has stopped reading can hold up the exit. */
const FLUSH_TIMEOUT_MS = 5000;

class StreamTransport implements Transport {
  readonly #output: Writable;
  #batch = "";
  #caughtUp: Deferred | null = null;

  constructor(output: Writable) {
    this.#output = output;
    const resume = (): void => {
      this.#caughtUp?.resolve();
      this.#caughtUp = null;
    };
    output.on("drain", resume).on("error", resume);
  }

  /** All the lines of one turn of the event loop go out in one write. */
  write(lines: string): void {
    if (this.#batch === "") setImmediate(() => this.flush());
    this.#batch += lines;
    if (this.#batch.length > BEHIND_BYTES) this.flush();
  }

  flush(): void {
    if (this.#batch !== "" && this.#output.writable) this.#output.write(this.#batch);
    this.#batch = "";
  }

  drained(allowedBytes = BEHIND_BYTES): Promise<void> | undefined {
    if (this.#output.writableLength <= allowedBytes || !this.#output.writableNeedDrain) return undefined;
    this.#caughtUp ??= deferred();
    return this.#caughtUp.promise;
  }
}

async function readRequests(input: Readable, connection: Connection, transport: StreamTransport): Promise<void> {
  const reader = new LineReader(MAX_MESSAGE_BYTES);
  for await (const chunk of input) {
    let count = 0;
    for (const line of reader.read(chunk)) {
      if (line !== null) connection.receive(line);
      else
        transport.write(
          errorLine(null, invalidRequest(`A line may have at most ${MAX_MESSAGE_BYTES} bytes; this one is skipped.`)),
        );
      if (++count % LINES_AT_ONCE === 0) await nextTurnOfLoop();
    }
    await transport.drained(STALLED_BYTES);
  }
  connection.receive(reader.rest());
}

/** Serves until the input ends, the output breaks or `stop` resolves. Then closes the server and writes what is left. */
export async function serveStdio(
  server: Server,
  stop: Promise<unknown>,
  input: Readable = process.stdin,
  output: Writable = process.stdout,
): Promise<void> {
  const transport = new StreamTransport(output);
  const reading = readRequests(input, server.connect(transport), transport).catch((error: unknown) => {
    // A broken input ends the server, as its end does.
    if (error !== input.errored) logIfBug(error);
  });
  const broken = new Promise((resolve) => output.once("error", resolve));
  try {
    await Promise.race([reading, broken, stop]);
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
