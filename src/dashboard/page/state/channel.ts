// The page's connections. Each job has its own, so that closing it ends all that the job had subscribed to.
import { RpcClient } from "../../../client/rpc-client.ts";
import { HeddleError } from "../../../protocol/errors.ts";
import { APPROVAL_METHODS } from "../../../protocol/inspection.ts";
import { HEDDLE_VERSION } from "../../../protocol/version.ts";

/** With thousands of threads these are a flood, and the inspection stream carries the same facts in batches. */
const BROADCASTS = ["thread/status/changed", "thread/started", "thread/closed"];
const RECONNECT_DELAY_MS = 500;

type Job<Result> = (rpc: RpcClient, closed: Promise<never>) => Promise<Result>;

interface ChannelOptions {
  signal?: AbortSignal;
  takesApprovals?: boolean;
}

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** A `catch` handler for a request that may fail. Anything but the server's or the socket's error is a bug. */
export function logIfBug(error: unknown): undefined {
  if (!(error instanceof HeddleError)) console.error(error);
}

/** Runs a job on a connection that lasts as long as the job does. */
export async function withChannel<Result>(job: Job<Result>, options: ChannelOptions = {}): Promise<Result> {
  const socket = new WebSocket(`ws://${location.host}/${location.search}`);
  const rpc = new RpcClient((line) => socket.send(line));
  const { promise: closed, reject } = Promise.withResolvers<never>();
  const hangUp = (): void => socket.close();
  socket.onmessage = ({ data }) => rpc.receive(data);
  socket.onclose = () => {
    const error = new HeddleError("disconnected", "The server cannot be reached.");
    rpc.close(error);
    reject(error);
  };
  options.signal?.addEventListener("abort", hangUp);
  try {
    await Promise.race([closed, new Promise((resolve) => socket.addEventListener("open", resolve))]);
    await rpc.request("initialize", {
      clientInfo: { name: "heddle-dashboard", version: HEDDLE_VERSION },
      capabilities: {
        experimentalApi: true,
        optOutNotificationMethods: BROADCASTS,
        optOutRequestMethods: ["item/tool/call", ...(options.takesApprovals ? [] : APPROVAL_METHODS)],
      },
    });
    return await job(rpc, closed);
  } finally {
    options.signal?.removeEventListener("abort", hangUp);
    hangUp();
  }
}

/** Runs an endless job, and starts it again whenever it fails, until the signal aborts. */
export async function keepChannel(
  job: Job<never>,
  onFailure: (error: HeddleError) => void,
  options: ChannelOptions = {},
): Promise<void> {
  while (!options.signal?.aborted) {
    await withChannel(job, options).catch((error: unknown) => {
      logIfBug(error);
      onFailure(HeddleError.from(error));
    });
    await sleep(RECONNECT_DELAY_MS);
  }
}
