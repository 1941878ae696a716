// Puts the main thread's actors together. Each is handed only the parts that it needs.
import type { Launcher } from "../src/environment/local/process/launcher.ts";
import { logIfBug } from "../src/support/log.ts";
import { uuid } from "../src/support/uuid.ts";
import { Agents } from "./agents/agents.ts";
import { Clients } from "./clients/clients.ts";
import { OpenRequests } from "./clients/open-requests.ts";
import { EndedSessions } from "./inspection/ended-sessions.ts";
import type { Inspected } from "./inspection/inspected.ts";
import { Manager } from "./manager/manager.ts";
import type { LoadedThread, Threads } from "./thread/contract.ts";
import { type Extension, Extensions } from "./thread/extensions.ts";
import { Mailboxes } from "./thread/mailboxes.ts";
import { McpServices } from "./thread/mcp-services.ts";
import type { ThreadServices } from "./thread/services.ts";
import type { Defaults } from "./thread/spawn-request.ts";
import { LocalThreads } from "./thread/threads.ts";

export interface SystemOptions extends Partial<Defaults> {
  extensions?: readonly Extension<LoadedThread>[];
  tracing?: ThreadServices["tracing"];
}

export interface System {
  manager: Manager;
  threads: Threads;
  agents: Agents;
  clients: Clients;
  mcp: McpServices;
  inspected: Inspected;
}

export function createSystem(
  { home, store, pool, configs }: Pick<ThreadServices, "store" | "pool" | "configs"> & { home: string },
  { newId = uuid, now = Date.now, source = "vscode", serviceNames = [], extensions = [], tracing }: SystemOptions,
): System {
  let launching: Promise<Launcher> | undefined;
  const launcher = (): Promise<Launcher> => {
    launching ??= import("../src/environment/local/process/launcher.ts").then(({ Launcher }) => new Launcher());
    return launching;
  };
  const closeAll = (...closing: (Promise<unknown> | undefined)[]): Promise<unknown> =>
    Promise.all(closing.map((each) => each?.catch(logIfBug)));

  const clients = new Clients(new OpenRequests(store));
  const mcp = new McpServices(launcher);
  const totals = { turns: 0, tokens: 0 };
  const endedSessions = new EndedSessions();
  const manager = new Manager(async () => {
    await closeAll(pool.close(), mcp.close());
    await closeAll(
      store.close(),
      tracing?.close(),
      launching?.then((launched) => launched.close()),
    );
  });
  const threads: Threads = new LocalThreads({
    registry: manager,
    mailboxes: new Mailboxes(),
    defaults: { newId, now, source, serviceNames },
    extensions: new Extensions(extensions),
    // Threads and their trees need each other.
    get agents() {
      return agents;
    },
    ...{ store, pool, configs, clients, mcp, tracing, totals, endedSessions },
  });
  const agents: Agents = new Agents({ home, store, configs, threads, newId, launcher, isOpen: () => manager.isOpen });
  const { trees } = agents;
  const inspected = { managerTimeline: manager.timeline, threads, trees, clients, pool, store, totals, endedSessions };
  return { manager, threads, agents, clients, mcp, inspected };
}
