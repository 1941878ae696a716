import { LRUCache } from "lru-cache";
import type { SessionPeer } from "../actors/session/contract.ts";
import { Session } from "../actors/session/session.ts";
import { SessionHost } from "../actors/session/session-host.ts";
import { modelProfiles } from "../src/model/servers/model-profiles.ts";
import { setSocketShare } from "../src/model/sockets.ts";
import { streamModel } from "../src/model/stream-model.ts";
import { HeddleError } from "../src/protocol/errors.ts";
import { Addressed, forwarderTo } from "../src/support/remote.ts";
import type { HostApi, HostTask, MainApi } from "./host-protocol.ts";
import { Link } from "./link.ts";
import { linkToStore, remoteStore, type StoreLink } from "./remote-store.ts";

const SHARED_CONFIG_BYTES = 4 * 1024 * 1024;

/** Binds a session host to its links. `Kind` lets a test's worker host a subclass of the session. */
export function serveSessions({ port, home, memory, socketShare }: HostTask, Kind = Session): Promise<never> {
  setSocketShare(socketShare);
  const parsed = new LRUCache<string, object>({
    maxSize: SHARED_CONFIG_BYTES,
    sizeCalculation: (_, json) => json.length,
    memoMethod: (json) => JSON.parse(json),
  });

  let storeLink: Promise<StoreLink> | undefined;
  const connectToStore = (): Promise<StoreLink> =>
    main.call("openStorePort").then((storePort) => {
      storePort.once("close", () => {
        storeLink = undefined;
      });
      return linkToStore(storePort);
    });
  const store = remoteStore(async (operation, args) => {
    storeLink ??= connectToStore();
    return (await storeLink).call("run", operation, args);
  });

  const host = new SessionHost({ home, store, streamModel, modelProfiles, memory });
  const api: HostApi = {
    ...forwarderTo(
      host.sessions,
      () => new HeddleError("worker_lost", "The thread's session has just ended. Try again."),
    ),
    open(key, { settings, runtime, ...spec }) {
      const config = { settings: parsed.memo(settings), runtime: parsed.memo(runtime) };
      new Kind(host, key, { ...spec, config } as never, new Addressed<SessionPeer>(main, key)).start();
    },
    ping() {},
    survey: async (afresh) => (await import("../actors/inspection/survey.ts")).survey(host.sessions, afresh),
    close: () => host.close(),
  };
  const main = new Link<MainApi>(port, api);
  storeLink = connectToStore();
  return new Promise(() => {});
}
