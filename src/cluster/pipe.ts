// What passes between a client's node and a tree's owner: the protocol's own lines, and a few that steer the link.
import { constants } from "node:buffer";
import * as z from "zod";
import { jsonLine } from "../protocol/json-lines.ts";
import { LineReader } from "../support/line-reader.ts";
import { logError } from "../support/log.ts";
import type { FrameSocket } from "./engine.ts";

/** What a client would miss if the link broke: the threads that it watches, and the thread of each open turn. */
export const Subscriptions = z.object({ watching: z.array(z.string()), openTurns: z.record(z.string(), z.string()) });
export type Subscriptions = z.output<typeof Subscriptions>;

/** The first line to an owner. */
export const Hello = Subscriptions.extend({
  clientId: z.string(),
  name: z.string(),
  experimentalApi: z.boolean(),
  optedOut: z.array(z.string()),
  declined: z.array(z.string()),
  /** The ids of the calls that are about to be sent again, and may have run. */
  inDoubt: z.array(z.string()),
});
export type Hello = z.output<typeof Hello>;

/** An owner sends this line first, and again when it changes. */
export const SUBSCRIPTIONS = '{"watching":';
/** The client has taken this many characters. */
export const CREDIT = '{"credit":';
/** How a reply starts, and a request. */
export const ADDRESSED = '{"id":';

/** Well below what the engine takes in one frame. */
const FRAME_BYTES = 256 * 1024;

/** Lines of any length over a socket. The lines of one turn of the event loop go out together. */
export class Pipe {
  #socket: FrameSocket | null;
  #batch = "";

  /** Neither function is called after `close`. */
  constructor(socket: FrameSocket, onLine: (line: string) => void, onLost: (why: string) => void) {
    const reader = new LineReader(constants.MAX_STRING_LENGTH);
    const lose = (why: string): void => {
      if (!this.#socket) return;
      this.#batch = "";
      this.close();
      onLost(why);
    };
    this.#socket = socket;
    socket.listen((frame) => {
      try {
        for (const line of reader.read(frame)) if (this.#socket && line) onLine(line);
      } catch (error) {
        logError("A link between nodes broke", error);
        lose("the other node was not understood");
      }
    }, lose);
  }

  write(lines: string): void {
    if (this.#batch === "") setImmediate(() => this.#flush());
    this.#batch += lines;
  }

  send(message: object): void {
    this.write(jsonLine(message));
  }

  close(): void {
    this.#flush();
    this.#socket?.close();
    this.#socket = null;
  }

  #flush(): void {
    const bytes = Buffer.from(this.#batch);
    this.#batch = "";
    try {
      for (let at = 0; at < bytes.length; at += FRAME_BYTES) this.#socket?.send(bytes.subarray(at, at + FRAME_BYTES));
    } catch {
      // The socket refuses a frame once it is closing, and then reports its end.
    }
  }
}
