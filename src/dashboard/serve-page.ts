// The page's files over HTTP. They are read once, so no request ever names a path on disk.
import { readdir, readFile } from "node:fs/promises";
import type { IncomingMessage, RequestListener } from "node:http";
import { dirname, extname, join } from "node:path";
import { hostOf, isLoopback } from "../server/sockets/address.ts";
import { checkToken, type Refusal } from "../server/sockets/guard.ts";
import { digestOf } from "../server/sockets/tokens.ts";
import { builtFile } from "../support/built-file.ts";

const INDEX = "index.html";

const TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".woff2": "font/woff2",
};

const OWN_ONLY = ["script", "style", "font", "img", "connect", "worker"].map((kind) => `${kind}-src 'self'`);
const NONE = ["default-src", "base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`);

const HEADERS = {
  "content-security-policy": [...NONE, ...OWN_ONLY].join("; "),
  "content-type": "text/plain; charset=utf-8",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  // The page's address holds the token.
  "referrer-policy": "no-referrer",
  "cache-control": "no-store",
};

/** Another name for this port is a DNS name that somebody has pointed at it. Any port will do, for a tunnel's sake. */
function checkHost({ headers }: IncomingMessage): Refusal | undefined {
  const url = URL.parse(`http://${headers.host}`);
  if (url && isLoopback(hostOf(url))) return undefined;
  return { status: 403, reason: "Requests for this Host are refused. Use the URL that Heddle printed." };
}

/** The page itself needs the token. Its scripts and styles are the same for everyone, and do not. */
export async function pageServer(token: string): Promise<RequestListener> {
  const digest = digestOf(token);
  const folder = dirname(builtFile(`dashboard/${INDEX}`));
  const files = new Map<string, { body: Buffer; type: string | undefined }>();
  for (const name of await readdir(folder)) {
    files.set(name === INDEX ? "/" : `/${name}`, {
      body: await readFile(join(folder, name)),
      type: TYPES[extname(name)],
    });
  }

  return (request, response) => {
    const [path = ""] = request.url?.split("?") ?? [];
    const file = files.get(path);
    const refuse = (status: number, reason: string): void => void response.writeHead(status, HEADERS).end(reason);
    const refusal = checkHost(request);
    if (refusal) refuse(refusal.status, refusal.reason);
    else if (!file) refuse(404, "There is no such page.");
    else if (path === "/" && checkToken(request, digest, true))
      refuse(401, "The token is missing or wrong. Open the whole URL that Heddle printed.");
    else response.writeHead(200, { ...HEADERS, ...(file.type && { "content-type": file.type }) }).end(file.body);
  };
}
