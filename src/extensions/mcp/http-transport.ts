// The SDK's streamable HTTP transport, with Heddle's credentials and its limit on one message.
import { SdkHttpError, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { configuredHeaders, variable } from "../../support/variables.ts";
import {
  MAX_MESSAGE_BYTES,
  type ServerTransport,
  TOO_LARGE,
  tooLargeResponse,
  withinGrace,
} from "./server-transport.ts";

type HttpConfig = Extract<McpServerConfig["transport"], { type: "http" }>;

/** The specification answers a forgotten session with 404, and many servers with 400. Either way nothing ran. */
export const isSessionGone = (error: unknown): boolean =>
  error instanceof SdkHttpError && (error.status === 404 || error.status === 400);

function headersOf(config: HttpConfig): Record<string, string> {
  const { bearerTokenEnvVar: name } = config;
  if (!name) return configuredHeaders(config);
  if (!variable(name)) throw new Error(`the environment variable ${name} must be set to its bearer token`);
  return { ...configuredHeaders(config), authorization: `Bearer ${variable(name)}` };
}

/**
 * Past the limit, the request that was posted fails alone. A resumed stream does not say which request it answers, so
 * there the stream fails, and the connection with it.
 */
class LimitedBody extends TransformStream<Uint8Array, Uint8Array> {
  failedItsRequest = false;

  constructor({ headers }: Response, posted: unknown) {
    let bytes = 0;
    super({
      transform: (chunk, controller): void => {
        bytes += chunk.length;
        if (bytes <= MAX_MESSAGE_BYTES) return void controller.enqueue(chunk);
        if (typeof posted !== "string") throw new Error(TOO_LARGE);
        this.failedItsRequest = true;
        if (!headers.get("content-type")?.includes("text/event-stream")) throw new Error(TOO_LARGE);
        // An event stream that merely ended would be resumed, and send the same message again.
        controller.enqueue(Buffer.from(`\n\ndata: ${JSON.stringify(tooLargeResponse(JSON.parse(posted).id))}\n\n`));
        controller.terminate();
      },
    });
  }
}

export class HttpTransport extends StreamableHTTPClientTransport implements ServerTransport {
  lost: string | null = null;
  readonly secrets: string[];

  constructor(config: HttpConfig) {
    const headers = headersOf(config);
    const url = new URL(config.url);
    super(url, { requestInit: { headers }, fetch: (target, init) => this.#fetch(target, init) });
    this.secrets = [...Object.values(headers), ...url.searchParams.values(), url.password];
  }

  override async close(): Promise<void> {
    if (!this.lost) await withinGrace(this.terminateSession());
    await super.close();
  }

  async #fetch(url: string | URL, init?: RequestInit): Promise<Response> {
    // Heddle takes no requests from servers, so it declines their standing stream and saves a socket for each thread.
    if (init?.method === "GET" && !new Headers(init.headers).has("last-event-id"))
      return new Response(null, { status: 405 });
    const response = await fetch(url, init);
    if (response.status !== 200 || !response.body) return response;
    const limit = new LimitedBody(response, init?.body);
    response.body.pipeTo(limit.writable).catch((error: unknown) => {
      // The SDK would leave the call waiting for its timeout. Cancelling a body that it does not need gives no Error.
      if (!(error instanceof Error) || init?.signal?.aborted || limit.failedItsRequest) return;
      this.lost = error instanceof TypeError ? "its response was cut short" : error.message;
      void this.close();
    });
    return new Response(limit.readable, response);
  }
}
