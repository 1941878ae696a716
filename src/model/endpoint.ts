// Where a request goes, what it is sent with, and which of that must never be shown.
import type { Provider } from "../protocol/runtime.ts";
import { HEDDLE_VERSION } from "../protocol/version.ts";
import { redact } from "../support/redact.ts";
import { configuredHeaders, variable } from "../support/variables.ts";
import { finalFailure } from "./failures.ts";
import type { ModelRequest } from "./types.ts";
import { bearer, type Wire } from "./wire.ts";

const NOT_IN_A_HEADER = /[^\x20-\x7e]/g;

/** `refused` is a key that the provider has just turned down, which only an auth command can replace. */
export async function keyOf(
  { auth, envKey, bearerToken, id }: Provider,
  refused?: string | null,
): Promise<string | null> {
  if (auth) return (await import("./auth-command.ts")).tokenOf(auth, refused);
  const key = (envKey && variable(envKey)) || bearerToken;
  if (key || !envKey) return key;
  throw finalFailure(`Missing environment variable ${envKey}. Set it to your API key for the provider "${id}".`);
}

export function urlOf({ baseUrl, queryParams, id }: Provider, path: string): URL {
  if (!/^https?:/i.test(baseUrl) || !URL.canParse(baseUrl)) {
    throw finalFailure(`The base_url of the provider "${id}" must be an http:// or https:// URL.`);
  }
  const url = new URL(baseUrl);
  url.pathname = url.pathname.replace(/\/*$/, path);
  for (const [name, value] of Object.entries(queryParams)) url.searchParams.set(name, value);
  return url;
}

export const providerHeaders = (provider: Provider): Record<string, string> => ({
  "user-agent": `heddle/${HEDDLE_VERSION}`,
  ...configuredHeaders(provider),
});

export function headersOf(
  provider: Provider,
  wire: Wire,
  request: ModelRequest,
  key: string | null,
): Record<string, string> {
  const { caller } = request;
  const [own, configured] = [wire.headers(key, request), providerHeaders(provider)];
  const betas = [own, configured].flatMap((headers) => headers["anthropic-beta"] ?? []);
  return {
    "content-type": "application/json",
    accept: "text/event-stream",
    originator: caller.originator.replace(NOT_IN_A_HEADER, "_"),
    "thread-id": caller.threadId,
    "session-id": caller.sessionId,
    // OpenRouter keeps a session with one upstream provider, and so with its cache.
    "x-session-id": caller.sessionId,
    ...(caller.parentThreadId && { "x-codex-parent-thread-id": caller.parentThreadId }),
    ...(provider.auth && bearer(key)),
    ...own,
    ...configured,
    ...(betas.length > 1 && { "anthropic-beta": betas.join() }),
  };
}

export const withoutSecrets = (provider: Provider, key: string | null, text: string): string =>
  redact(text, [key, ...Object.values(configuredHeaders(provider)), ...Object.values(provider.queryParams)]);
