// Asks a provider for one reply. Whether to ask again is the turn's decision; only a stale connection, a stale key and a
// lack of descriptors are dealt with here.
import type { ClientRequest } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { workerData } from "node:worker_threads";
import { messageOf } from "../protocol/errors.ts";
import { sanitizeJson } from "../protocol/json-limits.ts";
import type { Provider } from "../protocol/runtime.ts";
import { headersOf, keyOf, urlOf, withoutSecrets } from "./endpoint.ts";
import { readReply } from "./exchange.ts";
import { ConnectionFailure, finalFailure, HttpFailure } from "./failures.ts";
import { Pacer, type Verdict } from "./pacer.ts";
import { responses } from "./responses/wire.ts";
import { dropIdleSockets, makeRoom, type Route, routeTo } from "./routes.ts";
import { newPaceMemory, SharedPace } from "./shared-pace.ts";
import { releaseSocket, reserveSocket } from "./sockets.ts";
import { ModelError, type ModelListener, type ModelReply, type ModelRequest } from "./types.ts";
import { inWholeCharacters } from "./whole-characters.ts";
import type { Body, ReplySink, Wire } from "./wire.ts";

export { setSocketShare } from "./sockets.ts";

/** Each call in a reply starts work, so their number is bounded apart from the reply's size. */
export const MAX_REPLY_ITEMS = 16_384;
const MAX_MESSAGE_CHARS = 2000;
const MAX_STALE_SOCKETS = 8;
const DESCRIPTOR_WAIT_MS = 250;

const WIRES: Record<Provider["wireApi"], () => Wire | Promise<Wire>> = {
  responses: () => responses,
  chat: async () => (await import("./chat/wire.ts")).chat,
  anthropic: async () => (await import("./anthropic/wire.ts")).anthropic,
};

const pacers = new Map<string, Pacer>();
const paceMemory: SharedArrayBuffer = workerData?.paceMemory ?? newPaceMemory();

interface Call {
  provider: Provider;
  request: ModelRequest;
  listener: ModelListener;
  signal: AbortSignal;
  wire: Wire;
  url: URL;
  key: string | null;
  route: Route;
}

function sanitized<Item>(item: Item): Item {
  try {
    return sanitizeJson(item);
  } catch (error) {
    throw finalFailure(`The model sent an item that cannot be stored: ${messageOf(error)}`);
  }
}

/** A listener may abort from within a callback, while the rest of an event is still being decoded. */
function guarded(listener: ModelListener, signal: AbortSignal): ReplySink {
  let started = 0;
  let done = 0;
  const admit = (items: number): void => {
    signal.throwIfAborted();
    if (items > MAX_REPLY_ITEMS) throw finalFailure(`The model sent more than ${MAX_REPLY_ITEMS} items in one reply.`);
  };
  return {
    itemStarted(item): void {
      admit(++started);
      listener.itemStarted(sanitized(item));
      signal.throwIfAborted();
    },
    // Deltas are the hot path, so the signal is checked at items only.
    delta: inWholeCharacters((delta) => listener.delta(delta)),
    itemDone(item): void {
      admit(++done);
      listener.itemDone(sanitized(item));
      signal.throwIfAborted();
    },
  };
}

function open({ route, url, key, provider, wire, request }: Call, body: Body): ClientRequest {
  const length = body.reduce((total, piece) => total + Buffer.byteLength(piece), 0);
  makeRoom(route);
  try {
    return route.request(url, {
      method: "POST",
      agent: route.agent,
      headers: { ...headersOf(provider, wire, request, key), "content-length": length },
    });
  } catch (error) {
    throw finalFailure(`${messageOf(error)}. Check the key and headers of the provider "${provider.id}".`);
  }
}

/** Takes over a reserved socket. The body is built only now, so that a queued request holds no copy of the history. */
function send(call: Call, verdict: Verdict): Promise<ModelReply> {
  const { provider, url, listener, signal } = call;
  try {
    signal.throwIfAborted();
    const { body, decoder } = call.wire.prepare(call.request, guarded(listener, signal));
    const request = open(call, body).once("close", releaseSocket);
    request.once("response", ({ statusCode, headers }) => verdict(statusCode, headers));
    for (const piece of body) request.write(piece);
    request.end();
    const idleTimeoutMs = provider.streamIdleTimeoutMs;
    return readReply(request, { label: url.origin + url.pathname, decoder, listener, idleTimeoutMs, signal });
  } catch (error) {
    releaseSocket();
    throw error;
  }
}

/** Vendors count requests by model. */
async function awaitTurn({ url, request, listener, signal }: Call): Promise<Verdict> {
  const pacer = pacers.getOrInsertComputed(
    `${url.origin} ${request.model}`,
    (key) => new Pacer(new SharedPace(paceMemory, key)),
  );
  const admitted = pacer.admit(signal);
  if (!(admitted instanceof Promise) || !pacer.isLimited) return admitted;
  listener.rateLimited?.(true);
  const verdict = await admitted;
  listener.rateLimited?.(false);
  return verdict;
}

async function sendAfresh(call: Call): Promise<ModelReply> {
  const { provider, signal } = call;
  let staleSockets = 0;
  let staleKeys = 0;
  let starvedMs = 0;
  for (;;) {
    // The socket comes first, so that trees take turns however many requests each has.
    await reserveSocket(call.request.caller.sessionId, signal);
    const verdict = await awaitTurn(call).catch((error: unknown) => {
      releaseSocket();
      throw error;
    });
    try {
      return await send(call, verdict);
    } catch (error) {
      verdict();
      const { code, reusedSocket } = error instanceof ConnectionFailure ? error : {};
      if (reusedSocket && staleSockets++ < MAX_STALE_SOCKETS) {
        // The pool hands out its newest connection, so the others have been idle longer still.
        dropIdleSockets(call.route);
      } else if ((code === "EMFILE" || code === "ENFILE") && starvedMs < provider.streamIdleTimeoutMs) {
        starvedMs += DESCRIPTOR_WAIT_MS;
        await sleep(DESCRIPTOR_WAIT_MS, undefined, { signal });
      } else if (error instanceof HttpFailure && error.status === 401 && provider.auth && staleKeys++ === 0) {
        call.key = await keyOf(provider, call.key);
      } else throw error;
    }
  }
}

/** The error as it may be shown, with the item that it names. */
function explained({ message, failure }: ModelError, { provider, key, wire, request }: Call): ModelError {
  if (failure.refusal) failure.refusal.itemIndex = wire.refusedIndex?.(request, failure.refusal.reason);
  return new ModelError(withoutSecrets(provider, key, message).slice(0, MAX_MESSAGE_CHARS).toWellFormed(), failure);
}

/** Rejects with a `ModelError`, with the signal's reason, or with whatever the listener throws. */
export async function streamModel(
  provider: Provider,
  { ...request }: ModelRequest,
  listener: ModelListener,
  signal: AbortSignal,
): Promise<ModelReply> {
  // The caller's history may grow while the request waits its turn.
  request.input = request.input.slice();
  const wire = await WIRES[provider.wireApi]();
  const url = urlOf(provider, wire.path);
  const call = {
    provider,
    request,
    listener,
    signal,
    wire,
    url,
    key: await keyOf(provider),
    route: await routeTo(url),
  };
  try {
    return await sendAfresh(call);
  } catch (error) {
    signal.throwIfAborted();
    throw error instanceof ModelError ? explained(error, call) : error;
  }
}
