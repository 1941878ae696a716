// What waits to be sent to one socket client. A client is judged by whether it reads, not by how much it is sent.
import type { Socket } from "node:net";
import type { WebSocket } from "ws";
import type { Transport } from "../../../actors/clients/connection.ts";
import { type Deferred, deferred } from "../../support/deferred.ts";

export interface OutboxLimits {
  /** A client that is this far behind, and still reading, sets the pace of the threads that it watches. */
  paceCharacters: number;
  /** A client is dropped when it is this far behind, not counting its largest message... */
  maxCharacters: number;
  /** ...or when it has taken nothing for this long. */
  stallMs: number;
}

export const OUTBOX_LIMITS: OutboxLimits = { paceCharacters: 16 << 20, maxCharacters: 256 << 20, stallMs: 10_000 };

/** The size of one write. Only a finished write shows that the client is reading, so long messages go in fragments. */
const SLICE = 256 * 1024;
/** Nobody waits longer than this for a client that takes nothing. */
const TICK_MS = 250;

export class Outbox implements Transport {
  readonly #webSocket: WebSocket;
  readonly #socket: Socket;
  readonly #limits: OutboxLimits;
  readonly #drop: (why: string) => void;
  /** Two stacks make the queue: `#arrived` is reversed into `#leaving` when that is empty. */
  #arrived: string[] = [];
  #leaving: string[] = [];
  #characters = 0;
  #largest = 0;
  #sending: Promise<void> | undefined;
  #ticksWithoutProgress = 0;
  #caughtUp: Deferred | undefined;

  constructor(webSocket: WebSocket, socket: Socket, limits: OutboxLimits, drop: (why: string) => void) {
    this.#webSocket = webSocket;
    this.#socket = socket;
    this.#limits = limits;
    this.#drop = drop;
  }

  write(lines: string): void {
    if (!this.#isOpen) return;
    this.#arrived.push(lines);
    this.#characters += lines.length;
    this.#largest = Math.max(this.#largest, lines.length);
    this.#sending ??= this.#sendAll();
    const { maxCharacters } = this.#limits;
    if (this.#characters - this.#largest > maxCharacters) this.#drop(`it fell ${maxCharacters} characters behind`);
  }

  drained(): Promise<void> | undefined {
    if (this.#characters <= this.#limits.paceCharacters || this.#ticksWithoutProgress > 0) return undefined;
    this.#caughtUp ??= deferred();
    return this.#caughtUp.promise;
  }

  /** Resolves when all has been sent, or the socket has closed. */
  async flushed(): Promise<void> {
    await this.#sending;
  }

  get #isOpen(): boolean {
    return this.#webSocket.readyState === this.#webSocket.OPEN;
  }

  async #sendAll(): Promise<void> {
    // All the messages of one turn of the event loop go out in one write.
    await new Promise(setImmediate);
    const watch = setInterval(() => this.#tick(), TICK_MS);
    while (this.#isOpen && this.#characters > 0) {
      const messages = this.#takeSlice();
      const last = messages.pop() ?? "";
      this.#socket.cork();
      for (const message of messages) this.#webSocket.send(message);
      const sent = last.length > SLICE ? this.#sendFragments(Buffer.from(last)) : this.#send(last, true);
      this.#socket.uncork();
      await sent;
      if (this.#characters <= this.#limits.paceCharacters) this.#release();
      // One stall timer serves many writes, so each finished write restarts it.
      watch.refresh();
    }
    clearInterval(watch);
    [this.#arrived, this.#leaving, this.#characters, this.#largest] = [[], [], 0, 0];
    this.#sending = undefined;
    this.#release();
  }

  /** The next messages, one for each line, up to the first that fills the slice. */
  #takeSlice(): string[] {
    const messages: string[] = [];
    for (let room = SLICE; room > 0 && this.#characters > 0; ) {
      if (this.#leaving.length === 0) [this.#leaving, this.#arrived] = [this.#arrived.reverse(), []];
      const lines = this.#leaving.pop() ?? "";
      let from = 0;
      while (from < lines.length && room > 0) {
        const end = lines.indexOf("\n", from);
        messages.push(lines.slice(from, end));
        room -= end - from;
        from = end + 1;
      }
      if (from < lines.length) this.#leaving.push(lines.slice(from));
      this.#characters -= from;
    }
    return messages;
  }

  async #sendFragments(message: Buffer): Promise<void> {
    for (let from = 0; from < message.length && this.#isOpen; from += SLICE) {
      await this.#send(message.subarray(from, from + SLICE), from + SLICE >= message.length);
    }
  }

  async #send(data: string | Buffer, fin: boolean): Promise<void> {
    // A failed write closes the socket, which is how it is noticed.
    await new Promise((resolve) => this.#webSocket.send(data, { binary: false, fin }, resolve));
    this.#ticksWithoutProgress = 0;
  }

  /** Counts ticks, not time, so that a busy spell of the server is not held against the client. */
  #tick(): void {
    this.#release();
    const { stallMs } = this.#limits;
    if (++this.#ticksWithoutProgress * TICK_MS > stallMs) this.#drop(`it read nothing for ${stallMs} ms`);
  }

  #release(): void {
    this.#caughtUp?.resolve();
    this.#caughtUp = undefined;
  }
}
