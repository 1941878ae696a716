// The profile of each model at each provider, probed once for all the sessions of a worker.
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { LRUCache } from "lru-cache";
import type { Provider } from "../../protocol/runtime.ts";
import { type ModelProfile, profileOf } from "../catalogue/catalogue.ts";
import { keyOf, providerHeaders, urlOf } from "../endpoint.ts";
import { parseJson } from "../json.ts";
import { routeTo } from "../routes.ts";
import type { ModelProfiles } from "../types.ts";
import { bearer } from "../wire.ts";
import { type AskServer, probe } from "./probe.ts";

/** The catalogue is right about these. */
const VENDORS_OWN = /^https:\/\/api\.(openai|anthropic)\.com\//;
const ANSWER_MS = 5000;
/** A local server may be started again with another window. */
const LOCAL_TTL_MS = 60_000;
const TTL_MS = 3_600_000;
const MAX_ANSWER_CHARS = 16 * 2 ** 20;

const known = new LRUCache<string, ModelProfile>({ max: 1000, ttl: TTL_MS });
const probing = new Map<string, Promise<ModelProfile>>();

const nameOf = ({ baseUrl }: Provider, model: string): string => `${baseUrl} ${model}`;

async function textOf(response: IncomingMessage): Promise<string> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) {
    text += chunk;
    if (text.length > MAX_ANSWER_CHARS) break;
  }
  return text;
}

const asking =
  (provider: Provider): AskServer =>
  async (path, body) => {
    const base = urlOf(provider, "/");
    const url = new URL(path, base);
    url.search ||= base.search;
    const { request, agent } = await routeTo(url);
    const headers = {
      "content-type": "application/json",
      ...bearer(await keyOf(provider)),
      ...providerHeaders(provider),
    };
    const signal = AbortSignal.timeout(body ? provider.streamIdleTimeoutMs : ANSWER_MS);
    const sent = request(url, { method: body ? "POST" : "GET", agent, headers, signal }).end(JSON.stringify(body));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    const text = await textOf(response);
    // llama.cpp answers so until its model is loaded.
    if (response.statusCode === 503) throw new Error("The server is not ready.");
    return response.statusCode === 200 ? parseJson(text) : undefined;
  };

async function learn(provider: Provider, model: string): Promise<ModelProfile> {
  const name = nameOf(provider, model);
  try {
    const profile = await probe(asking(provider), model);
    known.set(name, profile, { ttl: profile.localServer ? LOCAL_TTL_MS : TTL_MS });
    return profile;
  } catch (error) {
    // What is wrong with the server, its address or its key, the request itself will tell. The next one asks again,
    // unless the server let this one wait.
    const profile = profileOf(model);
    if (Error.isError(error) && error.name === "AbortError") known.set(name, profile, { ttl: LOCAL_TTL_MS });
    return profile;
  } finally {
    probing.delete(name);
  }
}

export const modelProfiles: ModelProfiles = {
  known(provider, model) {
    const name = nameOf(provider, model);
    if (!known.has(name) && VENDORS_OWN.test(provider.baseUrl)) known.set(name, profileOf(model));
    return known.get(name);
  },
  learn: (provider, model) =>
    probing.getOrInsertComputed(nameOf(provider, model), () => Promise.resolve().then(() => learn(provider, model))),
};
