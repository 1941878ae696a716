// Where a request goes, what it is sent with, and which of that must never be shown.
import type { Provider } from "../protocol/runtime.ts";
import { HEDDLE_VERSION } from "../protocol/version.ts";
import { redact } from "../support/redact.ts";
import { configuredHeaders, variable } from "../support/variables.ts";
import { finalFailure } from "./failures.ts";
import type { ModelRequest } from "./types.ts";
import type { Wire } from "./wire.ts";

export interface Endpoint {
  url: URL;
  /** The URL without credentials or query, for messages. */
  label: string;
  headers: Record<string, string>;
}

const NOT_IN_A_HEADER = /[^\x20-\x7e]/g;

function keyOf({ envKey, bearerToken, id }: Provider): string | null {
  const key = (envKey && variable(envKey)) || bearerToken;
  if (key || !envKey) return key;
  throw finalFailure(`Missing environment variable ${envKey}. Set it to your API key for the provider "${id}".`);
}

function urlOf({ baseUrl, queryParams, id }: Provider, path: string): URL {
  if (!/^https?:/i.test(baseUrl) || !URL.canParse(baseUrl)) {
    throw finalFailure(`The base_url of the provider "${id}" must be an http:// or https:// URL.`);
  }
  const url = new URL(baseUrl);
  url.pathname = url.pathname.replace(/\/*$/, path);
  for (const [name, value] of Object.entries(queryParams)) url.searchParams.set(name, value);
  return url;
}

export function endpointOf(provider: Provider, wire: Wire, caller: ModelRequest["caller"]): Endpoint {
  const url = urlOf(provider, wire.path);
  const headers: Record<string, string> = {
    "content-type": "application/json",
    accept: "text/event-stream",
    "user-agent": `heddle/${HEDDLE_VERSION}`,
    originator: caller.originator.replace(NOT_IN_A_HEADER, "_"),
    "thread-id": caller.threadId,
    "session-id": caller.sessionId,
    ...(caller.parentThreadId && { "x-codex-parent-thread-id": caller.parentThreadId }),
    ...wire.headers(keyOf(provider)),
    ...configuredHeaders(provider),
  };
  return { url, label: url.origin + url.pathname, headers };
}

export const withoutSecrets = (provider: Provider, text: string): string =>
  redact(text, [
    provider.envKey && variable(provider.envKey),
    provider.bearerToken,
    ...Object.values(configuredHeaders(provider)),
    ...Object.values(provider.queryParams),
  ]);
