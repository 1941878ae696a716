// Asks a provider for one reply, repeating in silence the requests that fail before any of it has come.
import type { ClientRequest } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../protocol/errors.ts";
import type { Provider } from "../protocol/runtime.ts";
import { type Endpoint, endpointOf, withoutSecrets } from "./endpoint.ts";
import { readReply } from "./exchange.ts";
import { ConnectionFailure, finalFailure, RequestFailure } from "./failures.ts";
import { responses } from "./responses/wire.ts";
import { dropIdleSockets, makeRoom, type Route, routeTo } from "./routes.ts";
import { releaseSocket, reserveSocket } from "./sockets.ts";
import { ModelError, type ModelListener, type ModelReply, type ModelRequest } from "./types.ts";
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

interface Call {
  provider: Provider;
  request: ModelRequest;
  listener: ModelListener;
  signal: AbortSignal;
  wire: Wire;
  endpoint: Endpoint;
  route: Route;
}

/** The wait before retry number `retry`, counted from 1. Jitter keeps a thousand turns from returning together. */
const backoffMs = (retry: number): number => Math.min(200 * 2 ** (retry - 1), 30_000) * (0.75 + Math.random() / 2);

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
      listener.itemStarted(item);
      signal.throwIfAborted();
    },
    // Not checked: on Node 20 each signal has a shape of its own, so reading a thousand in turn defeats V8's caches.
    delta: (delta) => listener.delta(delta),
    itemDone(item): void {
      admit(++done);
      listener.itemDone(item);
      signal.throwIfAborted();
    },
  };
}

function open({ route, endpoint: { url, headers }, provider }: Call, body: Body): ClientRequest {
  const length = body.reduce((total, piece) => total + Buffer.byteLength(piece), 0);
  makeRoom(route);
  try {
    return route.request(url, {
      method: "POST",
      agent: route.agent,
      headers: { ...headers, "content-length": length },
    });
  } catch (error) {
    throw finalFailure(`${messageOf(error)}. Check the key and headers of the provider "${provider.id}".`);
  }
}

/** Takes over a reserved socket. The body is built only now, so that a queued request holds no copy of the history. */
function send(call: Call): Promise<ModelReply> {
  const { provider, listener, signal } = call;
  try {
    signal.throwIfAborted();
    const { body, decoder } = call.wire.prepare(call.request, guarded(listener, signal));
    const request = open(call, body).once("close", releaseSocket);
    for (const piece of body) request.write(piece);
    request.end();
    const idleTimeoutMs = provider.streamIdleTimeoutMs;
    return readReply(request, { label: call.endpoint.label, decoder, listener, idleTimeoutMs, signal });
  } catch (error) {
    releaseSocket();
    throw error;
  }
}

async function sendWithRetries(call: Call): Promise<ModelReply> {
  const { provider, signal } = call;
  let retries = 0;
  let staleSockets = 0;
  let starvedMs = 0;
  for (;;) {
    await reserveSocket(call.request.caller.sessionId, signal);
    try {
      return await send(call);
    } catch (error) {
      if (!(error instanceof RequestFailure)) throw error;
      const { code, reusedSocket } = error instanceof ConnectionFailure ? error : {};
      if (reusedSocket && staleSockets++ < MAX_STALE_SOCKETS) {
        // The pool hands out its newest connection, so the others have been idle longer still.
        dropIdleSockets(call.route);
      } else if ((code === "EMFILE" || code === "ENFILE") && starvedMs < provider.streamIdleTimeoutMs) {
        starvedMs += DESCRIPTOR_WAIT_MS;
        await sleep(DESCRIPTOR_WAIT_MS, undefined, { signal });
      } else if (retries++ < provider.requestMaxRetries) {
        await sleep(error.failure.retryAfterMs ?? backoffMs(retries), undefined, { signal });
      } else throw error;
    }
  }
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
  try {
    const wire = await WIRES[provider.wireApi]();
    const endpoint = endpointOf(provider, wire, request.caller);
    const route = await routeTo(endpoint.url);
    return await sendWithRetries({ provider, request, listener, signal, wire, endpoint, route });
  } catch (error) {
    signal.throwIfAborted();
    if (!(error instanceof ModelError)) throw error;
    throw new ModelError(withoutSecrets(provider, error.message).slice(0, MAX_MESSAGE_CHARS), error.failure);
  }
}
