// The method table of a node's own clients. The store spans the cluster already; what is loaded is asked of every node.
import type { Service } from "../../actors/connection.ts";
import type { Thread } from "../protocol/thread.ts";
import type { Context, Services } from "../server/method.ts";
import { type MethodName, methods, type ResultOf } from "../server/methods.ts";
import { FleetWatch } from "./fleet-watch.ts";
import type { Peers } from "./peers.ts";

type Handler<Name extends MethodName> = (
  params: Parameters<(typeof methods)[Name]["handle"]>[0],
  context: Context,
) => Promise<ResultOf<Name>>;

export function spanningMethods(peers: Peers): Service<Services>["methods"] {
  const fleet = new FleetWatch(peers);

  async function setStatuses(threads: Thread[]): Promise<void> {
    if (threads.length === 0) return;
    const ids = threads.map(({ id }) => id);
    const statuses = new Map((await peers.gather("statuses", ids)).flat());
    for (const thread of threads) Object.assign(thread, statuses.get(thread.id));
  }

  const handlers: { [Name in MethodName]?: Handler<Name> } = {
    async "thread/list"(params, context) {
      const page = await methods["thread/list"].handle(params, context);
      await setStatuses(page.data);
      return page;
    },
    async "thread/search"(params, context) {
      const page = await methods["thread/search"].handle(params, context);
      await setStatuses(page.data.map(({ thread }) => thread));
      return page;
    },
    async "thread/loaded/list"({ cursor, limit }) {
      const size = limit == null ? null : Math.max(limit, 1);
      const lists = await peers.gather("loaded", { after: cursor ?? "", limit: size && size + 1 });
      const ids = [...new Set(lists.flat())].sort();
      const data = ids.slice(0, size ?? undefined);
      return { data, nextCursor: (data.length < ids.length && data.at(-1)) || null };
    },
    async "config/mcpServer/reload"(_, { configs }) {
      // A broken file is refused here, before any node is touched.
      await configs.mcpServers();
      await peers.ask("reloadMcp", null);
      return {};
    },
    "heddle/inspect/watch": (params) => fleet.watch(params?.cursor ?? null),
    async "heddle/inspect/timeline"({ threadId }) {
      const sessions = (await peers.gather("timelines", threadId)).flat();
      return { sessions: sessions.sort((a, b) => (a.transitions[0]?.atMs ?? 0) - (b.transitions[0]?.atMs ?? 0)) };
    },
  };
  const spanning = Object.entries(handlers).map(([name, handle]) => [name, { ...methods[name as MethodName], handle }]);
  return { ...methods, ...Object.fromEntries(spanning) };
}
