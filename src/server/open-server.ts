import { bootWorkers } from "../../workers/boot.ts";
import { resolveHome } from "../config/home.ts";
import type { Server, ServerOptions } from "./server.ts";

/** As `new Server`, but quicker to its first turn: the workers boot while the server's own code loads. */
export async function openServer(options: ServerOptions = {}): Promise<Server> {
  const booted = bootWorkers(resolveHome(options.home), options.workerFiles);
  const { Server } = await import("./server.ts");
  return new Server(options, booted);
}
