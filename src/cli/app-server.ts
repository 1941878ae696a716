import { invalidRequest } from "../protocol/errors.ts";
import { openServer } from "../server/open-server.ts";
import { serveStdio } from "../server/stdio.ts";
import { untilSignalled } from "./signals.ts";

export interface AppServerOptions {
  listen: string;
  config?: string[];
  profile?: string;
}

export async function appServer({ listen, config: overrides, profile }: AppServerOptions): Promise<void> {
  if (listen !== "stdio://") throw invalidRequest(`--listen ${listen} is not supported; use stdio://`);
  const server = await openServer({ overrides, profile });
  const signalled = untilSignalled();
  await serveStdio(server, Promise.race([signalled, server.ready().then(() => signalled)]));
}
