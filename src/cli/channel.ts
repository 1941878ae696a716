// How a command reaches a server. In this process or remote, it goes through the method table.
import { connectLocally } from "../client/local-channel.ts";
import type { Channel, RpcClient } from "../client/rpc-client.ts";
import { invalidRequest } from "../protocol/errors.ts";
import { HEDDLE_VERSION } from "../protocol/version.ts";
import { openServer } from "../server/open-server.ts";
import type { ServerOptions } from "../server/server.ts";

export interface ConfigFlags {
  config?: string[];
  profile?: string;
}

export interface ChannelFlags extends ConfigFlags {
  remote?: string;
  remoteAuthTokenEnv?: string;
}

/** A server of this command's own, which closes with the channel. */
export async function ownChannel(options: ServerOptions): Promise<Channel> {
  const server = await openServer(options);
  const { rpc, close } = connectLocally(server);
  return { rpc, close: () => server.close().finally(close) };
}

export function remoteToken(tokenVariable: string | undefined): string | undefined {
  const token = tokenVariable && process.env[tokenVariable]?.trim();
  if (tokenVariable && !token) throw invalidRequest(`${tokenVariable} is not set. Set it to the server's token.`);
  return token;
}

async function remoteChannel(url: string, tokenVariable: string | undefined): Promise<Channel> {
  return (await import("../client/socket-channel.ts")).connectSocket(url, { token: remoteToken(tokenVariable) });
}

export async function greet(rpc: RpcClient, name: string, optOutNotificationMethods: string[] = []): Promise<void> {
  await rpc.request("initialize", {
    clientInfo: { name, version: HEDDLE_VERSION },
    capabilities: { experimentalApi: true, optOutNotificationMethods },
  });
}

/** Runs `work` against the server at `--remote`, or else against the home. */
export async function withServer<Result>(
  { remote, remoteAuthTokenEnv, config: overrides, profile }: ChannelFlags,
  work: (rpc: RpcClient) => Promise<Result>,
): Promise<Result> {
  const channel = await (remote ? remoteChannel(remote, remoteAuthTokenEnv) : ownChannel({ overrides, profile }));
  try {
    await greet(channel.rpc, "heddle_cli");
    return await work(channel.rpc);
  } finally {
    await channel.close();
  }
}
