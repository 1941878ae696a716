import { openServer } from "../server/open-server.ts";
import { serveStdio } from "../server/stdio.ts";
import { ignore } from "../support/deferred.ts";
import type { PortFlag } from "./dashboard.ts";
import type { AuthFlags } from "./serve-sockets.ts";
import { untilSignalled } from "./signals.ts";

export interface AppServerOptions extends AuthFlags {
  listen: string;
  cluster?: true;
  dashboard?: PortFlag;
  config?: string[];
  profile?: string;
}

export async function appServer({
  listen,
  cluster,
  dashboard,
  config: overrides,
  profile,
  ...auth
}: AppServerOptions): Promise<void> {
  const server = cluster
    ? await (await import("./cluster.ts")).joinCluster({ overrides, profile }, listen === "stdio://")
    : await openServer({ overrides, profile });
  const signalled = untilSignalled();
  server.pool.started().then(async () => (await import("./tune-v8.ts")).tuneV8(), ignore);
  if (dashboard) await (await import("./dashboard.ts")).addDashboard(server, dashboard, process.stderr);
  if (listen !== "stdio://") return (await import("./serve-sockets.ts")).serveSockets(server, listen, auth, signalled);
  await serveStdio(server, Promise.race([signalled, server.ready().then(() => signalled)]));
}
