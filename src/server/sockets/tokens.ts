// Capability tokens: whoever holds one may do all that the server's user can.
import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { invalidRequest, messageOf } from "../../protocol/errors.ts";

export const digestOf = (token: string): Buffer => createHash("sha256").update(token).digest();

/** Digests are of one length, so the time taken tells nothing about the token. */
export const matchesDigest = (offered: string | undefined, digest: Buffer): boolean =>
  offered !== undefined && timingSafeEqual(digestOf(offered), digest);

export const newToken = (): string => randomBytes(32).toString("base64url");

export const homeTokenFile = (home: string): string => join(home, "ws-token");

export function readTokenFile(path: string): string {
  let token: string;
  try {
    token = readFileSync(path, "utf8").trim();
  } catch (cause) {
    throw invalidRequest(`Cannot read the token file ${path}: ${messageOf(cause)}`);
  }
  if (!/^[\x20-\x7e]+$/.test(token)) throw invalidRequest(`The token file ${path} must hold one line of ASCII text.`);
  return token;
}

/** The home's token, made at first use. It outlives the server, so that clients can reconnect after a restart. */
export function homeToken(home: string): string {
  const path = homeTokenFile(home);
  if (!existsSync(path)) {
    // Linked into place, so that servers that start together agree on one token and none reads half of it.
    const draft = `${path}.${randomBytes(6).toString("hex")}`;
    try {
      writeFileSync(draft, `${newToken()}\n`, { mode: 0o600, flag: "wx" });
      linkSync(draft, path);
    } catch (error) {
      if (!existsSync(path)) throw error;
    } finally {
      rmSync(draft, { force: true });
    }
  }
  if (statSync(path).mode & 0o077) {
    throw invalidRequest(`Other users have access to ${path}. Delete it, and Heddle will make a new token.`);
  }
  return readTokenFile(path);
}
