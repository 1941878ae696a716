// Either server as a child process, with a client that keeps no log and checks that each turn completes.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { RpcClient } from "../../src/client/rpc-client.ts";
import { connectSocket } from "../../src/client/socket-channel.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { builtFile } from "../../src/support/built-file.ts";
import { prose } from "./meter.ts";
import type { Site } from "./site.ts";

export type Target = "heddle" | "codex";

export interface Launch {
  webSocket?: boolean;
  /** The limit on file descriptors. */
  ulimit?: number;
  /** Sees each line first, and returns true to keep it from the client. */
  intercept?(line: string): boolean;
}

// Both servers get the same system prompt, so neither gains from having a shorter one of its own.
export const INSTRUCTIONS = prose(4096);
// The benchmark has a network of its own, so any port is free.
const SOCKET_URL = "ws://127.0.0.1:4500";
const EXIT_GRACE_MS = 12_000;

export const programOf = (target: Target) => (target === "heddle" ? builtFile("heddle.cjs") : process.env.CODEX_BIN!);

async function dial(token: string, tries = 200): Promise<RpcClient> {
  try {
    return (await connectSocket(SOCKET_URL, { token })).rpc;
  } catch (error) {
    if (tries === 0) throw error;
    return sleep(50).then(() => dial(token, tries - 1));
  }
}

export async function launch(target: Target, site: Site, { webSocket, ulimit, intercept }: Launch = {}) {
  const [token, tokenFile] = [prose(64).replaceAll(" ", ""), join(site.root, "token")];
  const argv = [programOf(target), "app-server"];
  if (ulimit) argv.unshift("sh", "-c", `ulimit -n ${ulimit} && exec "$@"`, "sh");
  if (webSocket) {
    writeFileSync(tokenFile, token, { mode: 0o600 });
    argv.push("--listen", SOCKET_URL, "--ws-auth", "capability-token", "--ws-token-file", tokenFile);
  }
  const child = spawn(argv[0]!, argv.slice(1), { cwd: site.cwd, env: site.env });
  const exited = once(child, "exit");
  let stderr = "";
  child.stdin.on("error", () => {});
  child.stderr.on("data", (chunk) => {
    stderr = (stderr + chunk).slice(-1000);
  });
  const rpc = webSocket ? await dial(token) : new RpcClient((line) => child.stdin.write(line));
  if (!webSocket) createInterface({ input: child.stdout }).on("line", (line) => intercept?.(line) || rpc.receive(line));
  child.on("close", () => rpc.close(new HeddleError("disconnected", `${target} exited: ${stderr}`)));

  const turns = new Map<string, { text: string; end(turn: any): void }>();
  rpc.listen(({ method, params }: any) => {
    const turn = turns.get(params?.threadId);
    if (turn && method === "item/agentMessage/delta") turn.text += params.delta;
    if (method === "turn/completed") turn?.end(params.turn);
  });
  rpc.onClose = (error) => {
    for (const turn of turns.values()) turn.end({ error });
  };
  const call = (method: string, params: object = {}): Promise<any> => rpc.request(method as never, params as never);
  await call("initialize", { clientInfo: { name: "bench", version: "1" }, capabilities: { experimentalApi: true } });
  rpc.send({ method: "initialized" });

  return {
    rpc,
    call,
    pid: child.pid!,
    async start(params = {}): Promise<string> {
      const defaults = { cwd: site.cwd, baseInstructions: INSTRUCTIONS, approvalPolicy: "never" };
      return (await call("thread/start", { ...defaults, ...params })).thread.id;
    },
    /** Returns the text that was streamed. */
    async turn(threadId: string, text = "Go on.") {
      const turn = { text: "", end: (_: any) => {} };
      const ended = new Promise<any>((resolve) => turns.set(threadId, Object.assign(turn, { end: resolve })));
      await call("turn/start", { threadId, input: [{ type: "text", text }] });
      const { status, error } = await ended;
      turns.delete(threadId);
      assert.equal(status, "completed", error?.message);
      assert.ok(turn.text, "the reply was not streamed");
      return turn.text;
    },
    /** Runs a turn, and waits for that many subagents to complete theirs. */
    async fanOut(root: string, count: number) {
      const done = new Set<string>();
      let stop!: () => void;
      const all = new Promise<void>((resolve) => {
        stop = rpc.listen(({ method, params }: any) => {
          if (method !== "turn/completed" || turns.has(params.threadId) || params.threadId === root) return;
          if (params.turn.status === "completed" && done.add(params.turn.id).size === count) resolve();
        });
      });
      await Promise.all([this.turn(root, "Fan out."), all]).finally(stop);
    },
    async close() {
      if (webSocket) child.kill("SIGTERM");
      else child.stdin.end();
      const deadline = setTimeout(() => child.kill("SIGKILL"), EXIT_GRACE_MS);
      await exited.finally(() => clearTimeout(deadline));
    },
  };
}

export type Server = Awaited<ReturnType<typeof launch>>;
