// The one file that knows Rivet.
import { actor, setup } from "rivetkit";
import { createClient } from "rivetkit/client";
import { db } from "rivetkit/db";
import { HeddleError, messageOf } from "../protocol/errors.ts";
import { deferred } from "../support/deferred.ts";
import type { Engine, FrameSocket, TreeActor, TreeHandler } from "./engine.ts";

interface Socket {
  binaryType: string;
  send(data: Uint8Array): void;
  close(): void;
  addEventListener(type: string, listener: (event: { data?: unknown; reason?: string }) => void): void;
}

interface Context {
  key: string[];
  vars: { handler?: TreeHandler; isStopping?: true };
  db: { execute(text: string, ...values: unknown[]): Promise<Record<string, unknown>[]> };
  keepAwake(until: Promise<void>): unknown;
  sleep(): void;
  destroy(): void;
}

/** Long enough for a tree to finish its work and leave a node. */
const GRACE_MS = 30_000;

function frameSocketOf(socket: Socket): FrameSocket {
  socket.binaryType = "arraybuffer";
  return {
    send: (frame) => socket.send(frame),
    close: () => socket.close(),
    listen(onFrame, onClose) {
      socket.addEventListener("message", ({ data }) => onFrame(Buffer.from(data as ArrayBuffer)));
      socket.addEventListener("close", ({ reason }) => onClose(reason || "the socket to the engine closed"));
    },
  };
}

function treeActorOf(c: Context): TreeActor {
  const awake = deferred();
  c.keepAwake(awake.promise);
  const end = (how: "sleep" | "destroy") => (): void => {
    awake.resolve();
    if (!c.vars.isStopping) c[how]();
  };
  return {
    treeId: String(c.key[0]),
    // Not `c.state`, which is saved later and can lose an update.
    async raiseEpoch(floor) {
      await c.db.execute("CREATE TABLE IF NOT EXISTS fence (id INTEGER PRIMARY KEY, epoch INTEGER NOT NULL)");
      const [row] = await c.db.execute(
        "INSERT INTO fence VALUES (1, ?) ON CONFLICT (id) DO UPDATE SET epoch = max(epoch + 1, excluded.epoch) RETURNING epoch",
        floor + 1,
      );
      return Number(row?.epoch);
    },
    sleep: end("sleep"),
    destroy: end("destroy"),
  };
}

function stop({ vars }: Context): Promise<void> | undefined {
  vars.isStopping = true;
  return vars.handler?.stop();
}

export async function joinRivet(endpoint: string, wake: (actor: TreeActor) => TreeHandler): Promise<Engine> {
  const heddleTree = actor({
    options: { sleepGracePeriod: GRACE_MS },
    db: db(),
    createVars: (): Context["vars"] => ({}),
    onWake(c: Context) {
      c.vars.handler = wake(treeActorOf(c));
    },
    onWebSocket: (c: Context, socket: Socket) => c.vars.handler?.accept(frameSocketOf(socket)),
    onSleep: stop,
    onDestroy: stop,
  });
  const registry = setup({
    use: { heddleTree },
    endpoint,
    noWelcome: true,
    shutdown: { disableSignalHandlers: true, gracePeriodMs: GRACE_MS },
  });
  const failure = `Cannot join the engine at ${new URL(endpoint).host}. Check that it runs, that its pool exists, and the token in RIVET_ENDPOINT.`;
  // When the engine refuses it, rivetkit ends the process and rejects nothing.
  const explain = (): void => void process.stderr.write(`heddle: ${failure}\n`);
  process.once("exit", explain);
  try {
    await registry.startAndWait();
  } catch (cause) {
    throw new HeddleError("disconnected", `${failure} (${messageOf(cause)})`, { cause });
  } finally {
    process.off("exit", explain);
  }
  const client = createClient({ endpoint, disableMetadataLookup: true });
  return {
    dial: async (treeId) => frameSocketOf(await client.getOrCreate("heddleTree", [treeId]).webSocket()),
    leave: () => registry.shutdown(),
  };
}
