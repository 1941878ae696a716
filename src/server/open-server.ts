import type { Tracer } from "@opentelemetry/api";
import { bootWorkers } from "../../workers/boot.ts";
import { resolveHome } from "../config/home.ts";
import { logIfBug } from "../support/log.ts";
import { chooseTracing } from "../tracing/choose-tracing.ts";
import type { Server, ServerOptions } from "./server.ts";

/** As `new Server`, but with tracing, and quicker to its first turn: the workers boot while the server's own code loads. */
export async function openServer({ tracer, ...options }: ServerOptions & { tracer?: Tracer } = {}): Promise<Server> {
  const booted = bootWorkers(resolveHome(options.home), options.workerFiles);
  try {
    const { Server } = await import("./server.ts");
    return new Server({ tracing: await chooseTracing(tracer), ...options }, booted);
  } catch (error) {
    await Promise.all([booted.piscina.destroy().catch(logIfBug), booted.stores.store.close().catch(logIfBug)]);
    throw error;
  }
}
