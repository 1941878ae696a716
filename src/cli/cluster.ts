// `heddle app-server --cluster` and `heddle move-to-cluster`. The optional packages load only once they are found.
import { requirements } from "../cluster/requirements.ts";
import { resolveHome } from "../config/home.ts";
import type { Server, ServerOptions } from "../server/server.ts";

export async function joinCluster(options: ServerOptions, servesStdio: boolean): Promise<Server> {
  const given = requirements("--cluster", ["rivetkit", "pg"], ["HEDDLE_DATABASE_URL", "RIVET_ENDPOINT"]);
  // Rivet's native code logs to stdout, and cannot be told to log elsewhere.
  if (servesStdio) process.env.RIVET_LOG_LEVEL = "silent";
  const { ClusterNode } = await import("../cluster/node.ts");
  return ClusterNode.join({ databaseUrl: given.HEDDLE_DATABASE_URL, engineUrl: given.RIVET_ENDPOINT }, options);
}

/** Exits with 1 if a tree was left behind. */
export async function runMove(source?: string): Promise<void> {
  const { HEDDLE_DATABASE_URL } = requirements("The cluster's store", ["pg"], ["HEDDLE_DATABASE_URL"]);
  const { moveHome } = await import("../cluster/move-home.ts");
  const { moved, alreadyThere, inUse } = await moveHome(resolveHome(source), HEDDLE_DATABASE_URL);
  for (const id of inUse) console.log(`Left ${id}: a server is running it. Stop that server, and run this again.`);
  console.log(`Threads: ${moved} moved, ${alreadyThere} already in the cluster.`);
  if (inUse.length > 0) process.exitCode = 1;
}
