// One HTTP request and the event stream that answers it.
import type { ClientRequest, IncomingMessage } from "node:http";
import { createParser } from "eventsource-parser";
import { brokenStream, ConnectionFailure, finalFailure, HttpFailure } from "./failures.ts";
import type { ModelListener, ModelReply } from "./types.ts";
import type { Decoder } from "./wire.ts";

// The longest real replies, of 128,000 tokens, stream about 30 million characters.
export const MAX_EVENT_CHARS = 64 * 2 ** 20;
export const MAX_REPLY_CHARS = 256 * 2 ** 20;
const MAX_ERROR_BODY_CHARS = 64 * 2 ** 10;
/** How long a finished reply may take to end its HTTP response before its connection is given up. */
const DRAIN_MS = 1000;

export interface Exchange {
  label: string;
  decoder: Decoder;
  listener: Pick<ModelListener, "backpressure">;
  idleTimeoutMs: number;
  signal: AbortSignal;
}

const tooLong = (what: string, limit: number): Error =>
  finalFailure(`The model sent ${what} of more than ${limit} characters. Check the provider, or ask for less.`);

export function readReply(request: ClientRequest, exchange: Exchange): Promise<ModelReply> {
  const { label, decoder, listener, idleTimeoutMs, signal } = exchange;
  return new Promise((resolve, reject) => {
    let reply: ModelReply | undefined;
    let answered = false;
    let failed = false;
    let timer: NodeJS.Timeout | undefined;

    const stopWatching = (): void => {
      clearTimeout(timer);
      signal.removeEventListener("abort", abort);
    };
    const fail = (error: unknown): void => {
      failed = true;
      stopWatching();
      request.destroy();
      if (reply) resolve(reply);
      else reject(error);
    };
    const abort = (): void => fail(signal.reason);
    const watch = (timeoutMs: number): void => {
      clearTimeout(timer);
      timer = setTimeout(() => fail(brokenStream(`idle timeout, nothing came for ${timeoutMs} ms`)), timeoutMs);
    };

    function readRefusal(response: IncomingMessage, status: number): void {
      let body = "";
      const refuse = (): void => fail(new HttpFailure(label, status, response.headers, body));
      response.on("close", refuse).on("data", (chunk: string) => {
        body += chunk;
        if (body.length > MAX_ERROR_BODY_CHARS) refuse();
      });
    }

    function readEvents(response: IncomingMessage): void {
      let chars = 0;
      let events = 0;
      // The pool's timeout is for idle connections. Here it would only be put off at every read.
      response.socket.setTimeout(0);
      const parser = createParser({
        maxBufferSize: MAX_EVENT_CHARS,
        onEvent({ data }): void {
          events++;
          if (data && !failed) reply ??= decoder.read(data);
        },
        onError({ type }): void {
          if (type === "max-buffer-size-exceeded") throw tooLong("an event", MAX_EVENT_CHARS);
        },
      });

      function read(chunk: string): void {
        chars += chunk.length;
        if (chars > MAX_REPLY_CHARS) throw tooLong("a reply", MAX_REPLY_CHARS);
        const eventsBefore = events;
        parser.feed(chunk);
        if (reply) {
          // Nearly always the response ends within this tick, and the caller's next request finds the socket free.
          setImmediate(resolve, reply);
          stopWatching();
          watch(DRAIN_MS);
          return;
        }
        if (events > eventsBefore) timer?.refresh();
        const behind = listener.backpressure();
        if (!behind) return;
        clearTimeout(timer);
        response.pause();
        behind.then(() => {
          if (response.destroyed) return;
          watch(idleTimeoutMs);
          response.resume();
        }, fail);
      }

      response.on("data", (chunk: string) => {
        if (reply || response.destroyed) return;
        try {
          read(chunk);
        } catch (error) {
          fail(error);
        }
      });
      response.on("close", () => {
        try {
          if (response.readableEnded) reply ??= decoder.end?.();
          if (!reply) throw brokenStream(events > 0 ? "the stream closed early" : `${label} sent no events`);
          stopWatching();
          resolve(reply);
        } catch (error) {
          fail(error);
        }
      });
    }

    watch(idleTimeoutMs);
    signal.addEventListener("abort", abort);
    request.on("error", (error) => {
      // Once there is a response, its closing tells of the failure.
      if (!answered) fail(new ConnectionFailure(label, error, request.reusedSocket));
    });
    request.on("response", (response) => {
      answered = true;
      response.setEncoding("utf8");
      if (response.statusCode === 200) readEvents(response);
      else readRefusal(response, response.statusCode ?? 0);
    });
  });
}
