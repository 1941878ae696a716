// Which hosts and addresses a domain list lets a command reach. Nothing here touches the network.
import ipaddr from "ipaddr.js";
import type { NetworkRules } from "../../../protocol/sandbox-rules.ts";
import type { RefusalReason } from "../../network.ts";

const READING_METHODS = ["GET", "HEAD", "OPTIONS"];
const LOOPBACK_NAME = /(^|\.)localhost$/;
/** Clouds serve credentials at these too, outside the link-local ranges. */
const METADATA_ADDRESSES = ["fd00:ec2::254", "100.100.100.200", "168.63.129.16"];

/** One spelling for each host: lower case, ASCII, no final dot, and an address in its shortest form. Null if it is none. */
export function canonicalHost(given: string): string | null {
  const bare = given.replace(/^\[(.*)\]$/, "$1");
  if (/[\s/?#@\\%]/.test(bare)) return null;
  const name = URL.parse(`http://${bare.includes(":") ? `[${bare}]` : bare}`)?.hostname.replace(/^\[|\]$|\.$/g, "");
  if (!name) return null;
  return ipaddr.isValid(name) ? ipaddr.process(name).toString() : name;
}

/** `public` is any address that the internet routes. `metadata` covers the link-local ranges. */
export function classifyAddress(address: string): "public" | "loopback" | "local" | "metadata" {
  const parsed = ipaddr.process(address);
  const range = parsed.range();
  // NAT64 and the old compatible form carry an IPv4 address in their last bytes.
  const bytes = parsed.toByteArray();
  const isCompatible = bytes.length === 16 && range !== "loopback" && bytes.slice(0, 12).every((byte) => byte === 0);
  if (range === "rfc6052" || isCompatible) return classifyAddress(bytes.slice(-4).join("."));
  if (range === "linkLocal" || METADATA_ADDRESSES.includes(parsed.toString())) return "metadata";
  return range === "unicast" ? "public" : range === "loopback" ? "loopback" : "local";
}

/** `*.a` matches the subdomains of `a`, `**.a` also `a` itself, and `*` every host. */
function matches(pattern: string, host: string): boolean {
  if (pattern === "*") return true;
  const [, stars = "", rest = ""] = /^(\*\*?\.)?(.*)$/.exec(pattern) ?? [];
  const name = canonicalHost(rest);
  if (!stars) return host === name;
  return !ipaddr.isValid(host) && (host.endsWith(`.${name}`) || (stars === "**." && host === name));
}

const isNamed = ({ allow }: NetworkRules, host: string): boolean =>
  allow.some((pattern) => canonicalHost(pattern) === host);

/** Checks an address that `host` leads to, just before connecting to it. */
function checkAddressBy(rules: NetworkRules, host: string, address: string): RefusalReason | null {
  if (rules.deny.some((pattern) => matches(pattern, address))) return "denied";
  const kind = classifyAddress(address);
  if (kind === "public" || isNamed(rules, address) || (rules.allowLocal && kind !== "metadata")) return null;
  const isLocalhost = kind === "loopback" && (host === address || LOOPBACK_NAME.test(host));
  return isLocalhost && isNamed(rules, "localhost") ? null : "not_allowed_local";
}

function checkHostBy(rules: NetworkRules, host: string, method: string | null): RefusalReason | null {
  if (rules.deny.some((pattern) => matches(pattern, host))) return "denied";
  const address = ipaddr.isValid(host) ? host : LOOPBACK_NAME.test(host) ? "127.0.0.1" : null;
  const local = address && checkAddressBy(rules, host, address);
  if (local) return local;
  if (rules.limited && !READING_METHODS.includes(method ?? "")) return "method_not_allowed";
  const isLocalhost = address !== null && classifyAddress(address) === "loopback" && isNamed(rules, "localhost");
  if (isLocalhost || rules.allow.some((pattern) => matches(pattern, host))) return null;
  return rules.closed ? "denied" : "not_allowed";
}

/** The user may be asked about `not_allowed` alone, so any other reason comes first. */
const gravest = (reasons: (RefusalReason | null)[]): RefusalReason | null =>
  reasons.find((reason) => reason && reason !== "not_allowed") ?? reasons.find(Boolean) ?? null;

/** `host` is canonical. A tunnel has no `method`, since what passes through it cannot be seen. */
export const checkHost = (lists: readonly NetworkRules[], host: string, method: string | null): RefusalReason | null =>
  gravest(lists.map((rules) => checkHostBy(rules, host, method)));

export const checkAddress = (lists: readonly NetworkRules[], host: string, address: string): RefusalReason | null =>
  gravest(lists.map((rules) => checkAddressBy(rules, host, ipaddr.process(address).toString())));

/** Whether a list means the host's loopback by those names, which otherwise are the sandbox's own. */
export const namesLoopback = (lists: readonly NetworkRules[]): boolean =>
  lists.some(({ allow }) =>
    allow.some((pattern) => ["localhost", "127.0.0.1", "::1"].includes(canonicalHost(pattern) ?? "")),
  );
