import { quote } from "shell-quote";
import { invalidRequest } from "../protocol/errors.ts";
import type { Server } from "../server/server.ts";
import { type ListenOptions, listen } from "../server/sockets/listen.ts";
import { homeTokenFile, readTokenFile } from "../server/sockets/tokens.ts";

export interface AuthFlags {
  wsAuth?: "capability-token";
  wsTokenFile?: string;
  wsTokenSha256?: string;
}

export function credentialsOf({ wsAuth, wsTokenFile, wsTokenSha256 }: AuthFlags): ListenOptions {
  const hasToken = (wsTokenFile ?? wsTokenSha256) !== undefined;
  if (hasToken && !wsAuth) throw invalidRequest("A token flag needs --ws-auth capability-token.");
  if (wsAuth && !hasToken)
    throw invalidRequest("--ws-auth capability-token needs --ws-token-file or --ws-token-sha256.");
  return wsTokenFile === undefined ? { tokenSha256: wsTokenSha256 } : { token: readTokenFile(wsTokenFile) };
}

/** Names the token's file and never the token, since stderr often ends up in a log. */
function directions(url: string, tokenFile: string | undefined, needsToken: boolean): string {
  const connect = `codex --remote ${/^[\w:/.-]+$/.test(url) ? url : quote([url])}`;
  if (!needsToken) return `Listening on ${url}\nTo connect: ${connect}\n`;
  const token = tokenFile ? `"$(cat ${quote([tokenFile])})"` : "YOUR_TOKEN";
  return (
    `Listening on ${url}\nClients send \`Authorization: Bearer TOKEN\`${tokenFile ? `, with the token in ${tokenFile}` : ""}\n` +
    `To connect: HEDDLE_TOKEN=${token} ${connect} --remote-auth-token-env HEDDLE_TOKEN\n`
  );
}

/** Serves until `stop` resolves. Clients stay connected while the server closes, and so hear how their turns end. */
export async function serveSockets(
  server: Server,
  url: string,
  flags: AuthFlags,
  stop: Promise<unknown>,
): Promise<void> {
  const listener = await server
    .ready()
    .then(() => listen(server, url, credentialsOf(flags)))
    .catch(async (error: unknown) => {
      await server.close();
      throw error;
    });
  const tokenFile = flags.wsTokenFile ?? (listener.token && homeTokenFile(server.home));
  process.stderr.write(directions(listener.url, tokenFile, Boolean(tokenFile ?? flags.wsAuth)));
  await stop;
  await server.close();
  await listener.close();
}
