// The dashboard's server: the page, and a socket on which the page is a client like any other.
import { listen } from "../server/sockets/listen.ts";
import type { Served } from "../server/sockets/serve-web-socket.ts";
import { newToken } from "../server/sockets/tokens.ts";
import { pageServer } from "./serve-page.ts";

export interface DashboardOptions {
  /** By default any that is free. */
  port?: number;
  /** By default a new one. With the same port and token, an open page outlives a restart. */
  token?: string;
}

export interface Dashboard extends AsyncDisposable {
  /** It holds the token, and whoever has that can do all that the server's user can. */
  readonly url: string;
  close(): Promise<void>;
}

/** A page that falls behind is dropped, and reconnects. It never sets the pace of the threads that it shows. */
const LIMITS = { paceCharacters: Number.POSITIVE_INFINITY, maxCharacters: 32 << 20 };

export async function serveDashboard(server: Served, options: DashboardOptions = {}): Promise<Dashboard> {
  const { port = 0, token = newToken() } = options;
  const { url, close } = await listen(server, `ws://127.0.0.1:${port}`, {
    token,
    onRequest: await pageServer(token),
    allowOwnOrigin: true,
    limits: LIMITS,
  });
  return {
    url: `${url.replace("ws:", "http:")}/?${new URLSearchParams({ token })}`,
    close,
    [Symbol.asyncDispose]: close,
  };
}
