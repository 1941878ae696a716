// Who may come in.
import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { hostOf } from "./address.ts";
import { matchesDigest } from "./tokens.ts";

export interface Refusal {
  status: 401 | 403;
  reason: string;
}

/** Browsers name the page that makes a request, and any page may try a loopback port. Other programs name none. */
export function checkOrigin({ headers: { origin, host } }: IncomingMessage, allowOwn: boolean): Refusal | undefined {
  if (origin === undefined) return undefined;
  const page = allowOwn && origin === `http://${host}` ? URL.parse(origin) : null;
  // A DNS name proves nothing: its owner can point it at this machine.
  if (page && (page.hostname === "localhost" || isIP(hostOf(page)))) return undefined;
  return { status: 403, reason: "Requests from this Origin are refused." };
}

/** A page cannot set a WebSocket's headers, so `inQuery` lets it send `?token=`. */
export function checkToken(request: IncomingMessage, digest: Buffer, inQuery: boolean): Refusal | undefined {
  const bearer = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
  const queried = inQuery ? URL.parse(request.url ?? "", "http://host")?.searchParams.get("token") : undefined;
  if (matchesDigest(bearer ?? queried ?? undefined, digest)) return undefined;
  return { status: 401, reason: "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`." };
}
