// Decides on one request, and connects only to the addresses that it has checked.
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { NetworkRules } from "../../../protocol/sandbox-rules.ts";
import type { NetworkListeners, NetworkRequest, RefusalReason } from "../../network.ts";
import { canonicalHost, checkAddress, checkHost } from "./host-rules.ts";

/** What one command may reach, and who hears of it. */
export interface Grant extends NetworkListeners {
  lists: readonly NetworkRules[];
}

export type Passage = { socket: Socket } | { refused: RefusalReason } | { failed: string };

const CONNECT_TIMEOUT_MS = 30_000;

/** A name is looked up only once it is allowed, since a lookup is itself a message to the outside. */
async function pass(grant: Grant, request: NetworkRequest, method: string | null): Promise<Passage> {
  const { host, port } = request;
  const refused = checkHost(grant.lists, host, method);
  if (refused && !(refused === "not_allowed" && (await grant.onUnlistedHost?.(request)))) return { refused };
  let socket: Socket | undefined;
  try {
    const found = await lookup(host, { all: true });
    const reasons = found.map(({ address }) => checkAddress(grant.lists, host, address));
    const addresses = found.filter((_, index) => reasons[index] === null);
    if (addresses.length === 0) return { refused: reasons[0] ?? "not_allowed_local" };
    socket = connect({
      host,
      port,
      allowHalfOpen: true,
      noDelay: true,
      autoSelectFamily: true,
      lookup: (_name, _options, answer) => answer(null, addresses),
    });
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_TIMEOUT_MS) });
    return { socket };
  } catch (error) {
    socket?.destroy();
    return { failed: `Cannot connect to ${host}:${port}: ${(error as NodeJS.ErrnoException).code}` };
  }
}

/** The caller handles the errors of the socket that it gets. */
export async function openPassage(grant: Grant, asked: NetworkRequest, method: string | null): Promise<Passage> {
  const host = canonicalHost(asked.host);
  if (!host) return { failed: "That is not the name of a host." };
  const request = { ...asked, host };
  const passage = await pass(grant, request, method);
  if ("refused" in passage) grant.onRefusal?.(request, passage.refused);
  return passage;
}
