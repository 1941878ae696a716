// `heddle dashboard`, and the `--dashboard` flag of a server.
import * as z from "zod";
import { type Dashboard, serveDashboard } from "../dashboard/dashboard.ts";
import { remoteServer } from "../dashboard/remote-server.ts";
import { invalidParams } from "../protocol/errors.ts";
import { openServer } from "../server/open-server.ts";
import type { Server } from "../server/server.ts";
import { type ChannelFlags, remoteToken, withServer } from "./channel.ts";
import { untilSignalled } from "./signals.ts";

/** A flag with no value means any port that is free. */
export type PortFlag = string | true;

const Port = z.coerce.number().int().min(0).max(65_535);

function portOf(flag: PortFlag): number {
  const port = flag === true ? 0 : Port.safeParse(flag).data;
  if (port === undefined) throw invalidParams("The dashboard's port must be a whole number from 0 to 65535.");
  return port;
}

export const announcement = ({ url }: Dashboard): string => `Dashboard: ${url}\n`;

export const announcedUrl = (line: string): URL | null => URL.parse(/^Dashboard: (\S+)$/.exec(line)?.[1] ?? "");

/** Closes the server if its dashboard cannot be started. */
export async function addDashboard(server: Server, port: PortFlag, output: NodeJS.WritableStream): Promise<void> {
  try {
    await server.ready();
    output.write(announcement(await serveDashboard(server, { port: portOf(port) })));
  } catch (error) {
    await server.close();
    throw error;
  }
}

export async function runDashboard({ port, ...flags }: ChannelFlags & { port: string }): Promise<void> {
  const { remote, remoteAuthTokenEnv, config: overrides, profile } = flags;
  const signalled = untilSignalled();
  if (remote) {
    // Connects once first, so that a wrong address or token is reported here and not by a page that never connects.
    await withServer(flags, (rpc) => rpc.request("heddle/inspect/manager", {}));
    const server = remoteServer(() => ({ url: remote, token: remoteToken(remoteAuthTokenEnv) }));
    await using dashboard = await serveDashboard(server, { port: portOf(port) });
    process.stdout.write(announcement(dashboard));
    await signalled;
  } else {
    const server = await openServer({ overrides, profile });
    await addDashboard(server, port, process.stdout);
    await signalled;
    await server.close();
  }
}
