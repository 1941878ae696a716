import { onTestFinished } from "vitest";
import { profileOf } from "../../src/model/catalogue/catalogue.ts";
import { streamModel } from "../../src/model/stream-model.ts";
import type { ModelError, ModelListener, ModelRequest } from "../../src/model/types.ts";
import { textMessage } from "../../src/protocol/model-items.ts";
import type { Provider } from "../../src/protocol/runtime.ts";
import { type Script, startModel } from "../../src/testing/index.ts";

export const providerAt = (baseUrl: string, fields: Partial<Provider> = {}): Provider => ({
  id: "scripted",
  name: "Scripted",
  wireApi: "responses",
  baseUrl,
  envKey: null,
  bearerToken: null,
  auth: null,
  headers: {},
  envHeaders: {},
  queryParams: {},
  requestMaxRetries: 0,
  streamMaxRetries: 0,
  streamIdleTimeoutMs: 60_000,
  ...fields,
});

export const requestOf = (items: object[] = [textMessage("user", "hi")], fields: Partial<ModelRequest> = {}) => ({
  model: "scripted",
  profile: profileOf(fields.model ?? "scripted"),
  verbosity: null,
  instructions: "Be brief.",
  input: items.map((item) => JSON.stringify(item)),
  tools: [],
  effort: null,
  summary: null,
  serviceTier: null,
  outputSchema: null,
  maxOutputTokens: null,
  caller: { threadId: "thread", sessionId: "root", parentThreadId: null, originator: "test" },
  ...fields,
});

export async function modelWith(script?: Script) {
  const model = await startModel(script);
  onTestFinished(model.close);
  return model;
}

/** Streams one reply and returns all that the listener was told. */
export async function ask(
  provider: Provider,
  request: ModelRequest = requestOf(),
  listener: Partial<ModelListener> = {},
  signal = new AbortController().signal,
) {
  const [started, deltas, items]: any[][] = [[], [], []];
  const recorder = {
    itemStarted: (item) => started.push(item),
    delta: (delta) => deltas.push(delta),
    itemDone: (item) => items.push(item),
    backpressure: () => undefined,
  };
  return { ...(await streamModel(provider, request, { ...recorder, ...listener }, signal)), started, deltas, items };
}

export const failureOf = (reply: Promise<unknown>): Promise<ModelError> =>
  reply.then(
    () => Promise.reject(new Error("The request succeeded.")),
    (error) => error,
  );

export const sse = (event: unknown) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`;

/** Sends exactly these events and ends the response. */
export const events =
  (...list: unknown[]): Script =>
  (_, res) =>
    void res.writeHead(200).end(list.map(sse).join(""));

export const httpError =
  (status: number, error: object = { message: "scripted failure" }, headers = {}): Script =>
  (_, res) =>
    void res.writeHead(status, headers).end(JSON.stringify({ error }));

/** One script for each request, in order. */
export const inTurn =
  (...scripts: Script[]): Script =>
  (request, res) =>
    scripts.shift()!(request, res);

export function gate<Value = void>() {
  let open!: (value: Value) => void;
  const opened = new Promise<Value>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}
