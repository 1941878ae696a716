import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { RpcClient } from "../../src/client/rpc-client.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import type { Server } from "../../src/server/server.ts";
import { builtFile } from "../../src/support/built-file.ts";

export const input = (text: string) => [{ type: "text", text }];

/** A client that records all it hears. */
export class TestClient extends RpcClient {
  log: any[] = [];

  constructor(write: (line: string) => void) {
    super(write);
    this.listen((message) => this.log.push(message));
  }

  call(method: string, params: unknown = {}): Promise<any> {
    return this.request(method as never, params as never);
  }

  initialize(capabilities: unknown = { experimentalApi: true }) {
    return this.call("initialize", { clientInfo: { name: "test", version: "1" }, capabilities });
  }

  /** The params of the first matching message, recorded or yet to come. */
  waitFor(method: string, matches: (params: any) => unknown = () => true): Promise<any> {
    const hit = (message) => message.method === method && matches(message.params);
    const seen = this.log.find(hit);
    if (seen) return Promise.resolve(seen.params);
    return new Promise((resolve) => {
      const stop = this.listen((message) => {
        if (!hit(message)) return;
        stop();
        resolve(message.params);
      });
    });
  }

  seen(method: string): any[] {
    return this.log.filter((message) => message.method === method).map(({ params }) => params);
  }

  items(type: string): any[] {
    return this.seen("item/completed").flatMap(({ item }) => (item.type === type ? [item] : []));
  }

  async start(params = {}): Promise<string> {
    return (await this.call("thread/start", params)).thread.id;
  }

  async begin(threadId: string, text = "go", params = {}): Promise<string> {
    return (await this.call("turn/start", { threadId, input: input(text), ...params })).turn.id;
  }

  async ended(turnId: string) {
    return (await this.waitFor("turn/completed", ({ turn }) => turn.id === turnId)).turn;
  }

  async turn(threadId: string, text = "go", params = {}) {
    return this.ended(await this.begin(threadId, text, params));
  }

  async turns(threadId: string): Promise<any[]> {
    return (await this.call("thread/read", { threadId, includeTurns: true })).thread.turns;
  }

  /** The text of each stored item, in order. */
  async transcript(threadId: string): Promise<string[]> {
    const items = (await this.turns(threadId)).flatMap((turn) => turn.items);
    return items.map((item) => item.text ?? item.content?.[0]?.text ?? item.type);
  }
}

/** A client of the built `heddle app-server`, running as a child process. */
export class ProcessClient extends TestClient {
  process: ChildProcessWithoutNullStreams;
  exited: Promise<unknown[]>;
  lines: ReturnType<typeof createInterface>;
  stderr = "";

  constructor({ args = [] as string[], wrapper = [] as string[], env = {}, cwd = "." }) {
    super((line) => this.process.stdin.write(line));
    const [program, ...rest] = [...wrapper, process.execPath, builtFile("heddle.cjs"), "app-server", ...args];
    this.process = spawn(program!, rest, { env, cwd });
    this.exited = once(this.process, "close");
    this.process.stdin.on("error", () => {});
    this.process.stderr.on("data", (chunk) => {
      this.stderr += chunk;
    });
    this.lines = createInterface({ input: this.process.stdout }).on("line", (line) => this.receive(line));
    this.process.on("close", () => this.close(new HeddleError("disconnected", `The server exited. ${this.stderr}`)));
  }

  stop() {
    this.process.stdin.end();
    return this.exited;
  }

  kill() {
    this.process.kill("SIGKILL");
    return this.exited;
  }
}

/** One more client of a server that runs in the test's own process. */
export async function connectTo(server: Server) {
  const client = new TestClient((line) => connection.receive(line));
  const connection = server.connect({
    write: (lines) => {
      for (const line of lines.trimEnd().split("\n")) client.receive(line);
    },
    drained: () => undefined,
  });
  await client.initialize();
  return Object.assign(client, { disconnect: () => server.disconnect(connection) });
}
