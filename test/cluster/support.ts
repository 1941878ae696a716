import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import pg from "pg";
import { onTestFailed, onTestFinished } from "vitest";
import { dial } from "../../src/client/socket-channel.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { builtFile } from "../../src/support/built-file.ts";
import { shell } from "../support/agents.ts";
import { TestClient } from "../support/client.ts";
import { addPool, databaseUrl, ENGINE_URL } from "./services.ts";

export const APPROVAL = "item/commandExecution/requestApproval";

export const escalated = (cmd: string) =>
  shell(cmd, { sandbox_permissions: "require_escalated", justification: "test" });

const PACKAGES = join(import.meta.dirname, "node_modules");

export async function query(url: string, text: string, ...values: unknown[]): Promise<any[]> {
  const client = new pg.Client(url);
  await client.connect();
  return client.query(text, values).then(
    ({ rows }) => client.end().then(() => rows),
    (error) => client.end().then(() => Promise.reject(error)),
  );
}

export async function makeDatabase(options = "") {
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  await query(databaseUrl("postgres"), `CREATE DATABASE ${name} ${options}`);
  return { name, url: databaseUrl(name) };
}

/** A database and a pool of the engine for the nodes of one site. They share its home and workspace. */
export async function clusterOn(site: { root: string; cwd: string; env: object }) {
  const { name, url } = await makeDatabase();
  const pool = name.replace("_", "-");
  await addPool(pool);
  const env = {
    ...site.env,
    NODE_PATH: PACKAGES,
    HEDDLE_DATABASE_URL: url,
    RIVET_ENDPOINT: ENGINE_URL,
    RIVET_POOL: pool,
  };
  const nodes: Awaited<ReturnType<typeof startNode>>[] = [];

  async function startNode({ wrapper = [] as string[], env: more = {} } = {}) {
    const address = `unix://${join(site.root, `${randomUUID().slice(0, 8)}.sock`)}`;
    const command = [process.execPath, builtFile("heddle.cjs"), "app-server", "--cluster", "--listen", address];
    const [program, ...args] = [...wrapper, ...command];
    const child = spawn(program!, args, { env: { ...env, ...more }, cwd: site.cwd });
    const exited = once(child, "exit");
    const output: string[] = [];
    const signal = (name: NodeJS.Signals) => void child.kill(name);
    const end = (name: NodeJS.Signals) => {
      signal(name);
      return exited;
    };
    onTestFinished(async () => void (await end("SIGKILL")));
    onTestFailed(() => console.error(`Node ${child.pid}:\n${output.slice(-40).join("\n")}`));
    await new Promise<void>((resolve, reject) => {
      for (const input of [child.stdout, child.stderr])
        createInterface({ input }).on("line", (line) => output.push(line) && line.startsWith("Listening") && resolve());
      child.on("close", () => reject(new Error(output.join("\n"))));
    });

    async function connect(capabilities?: unknown) {
      const socket = dial(address, {}).on("error", () => {});
      const client = new TestClient((line) => socket.send(line));
      socket.on("message", (data) => client.receive(data.toString()));
      socket.on("close", () => client.close(new HeddleError("disconnected", "The node hung up.")));
      await once(socket, "open");
      await client.initialize(capabilities);
      return Object.assign(client, { disconnect: () => socket.close() });
    }
    const node = { address, pid: child.pid!, output, signal, end, connect };
    nodes.push(node);
    return node;
  }

  /** The node on which the thread has a live session. */
  async function hostOf(client: TestClient, threadId: string) {
    const { sessions } = await client.call("heddle/inspect/timeline", { threadId });
    return nodes.find(({ pid }) => sessions.some(({ id, ending }) => !ending && id.includes(`:${pid}/`)));
  }

  /** The engine chooses a tree's node, so this starts threads until one is on the node that is wanted. */
  async function startOn(node: (typeof nodes)[number], client: TestClient, params = {}) {
    for (;;) {
      const threadId = await client.start(params);
      if ((await hostOf(client, threadId)) === node) return threadId;
      await client.call("thread/unsubscribe", { threadId });
    }
  }

  const sql = (text: string, ...values: unknown[]) => query(url, text, ...values);
  return { name, url, env, startNode, hostOf, startOn, sql };
}

/** Two nodes, and a client of the one that is not to own its threads. */
export async function twoNodes(site: Parameters<typeof clusterOn>[0]) {
  const cluster = await clusterOn(site);
  const [near, far] = await Promise.all([cluster.startNode(), cluster.startNode()]);
  const client = await near.connect();
  return { ...cluster, near, far, client, startFar: (params = {}) => cluster.startOn(far, client, params) };
}
