// `heddle app-server` as a child process on the demo's home.
import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { RpcClient } from "../../client/rpc-client.ts";
import type { RemoteSocket } from "../../dashboard/remote-server.ts";
import { HeddleError, shuttingDown } from "../../protocol/errors.ts";
import { APPROVAL_METHODS } from "../../protocol/inspection.ts";
import { HEDDLE_VERSION } from "../../protocol/version.ts";
import { builtFile } from "../../support/built-file.ts";
import { deferred, ignore } from "../../support/deferred.ts";
import { announcedUrl } from "../dashboard.ts";
import type { DemoServer, DemoSetup } from "./setup.ts";

export class ServerProcess implements DemoServer, AsyncDisposable {
  rpc = new RpcClient(ignore);
  lost = deferred<never>().promise;
  /** Where the dashboard reaches the latest process. */
  socket: RemoteSocket | undefined;
  readonly #setup: DemoSetup;
  readonly #flags: string[];
  #child: ChildProcess | undefined;
  #disposed = false;

  constructor(setup: DemoSetup, isWatched: boolean) {
    this.#setup = setup;
    this.#flags = isWatched ? ["--dashboard"] : [];
  }

  async start(): Promise<void> {
    if (this.#disposed) throw shuttingDown();
    const { home, workspace } = this.#setup;
    const { PATH, HEDDLE_BWRAP } = process.env;
    const child = spawn(process.execPath, [builtFile("heddle.cjs"), "app-server", ...this.#flags], {
      cwd: workspace,
      // None of the user's keys, proxies or settings reach it.
      env: { PATH, HEDDLE_BWRAP, HOME: workspace, HEDDLE_HOME: home, SHELL: "/bin/sh" },
      // Ctrl-C is for the demo, which then ends the server itself.
      detached: true,
    });
    const rpc = new RpcClient((line) => child.stdin.write(line));
    const lost = deferred<never>();
    const end = (cause: unknown): void => {
      const error = new HeddleError("disconnected", `The demo's server ended: ${cause}`);
      rpc.close(error);
      lost.reject(error);
    };
    child.stdin.on("error", ignore);
    child.on("error", end).on("close", (code, signal) => end(signal ?? `exit code ${code}`));
    createInterface({ input: child.stdout }).on("line", (line) => {
      // A kill can cut the last line short.
      if (!child.killed) rpc.receive(line);
    });
    createInterface({ input: child.stderr }).on("line", (line) => {
      const url = announcedUrl(line);
      if (url) this.socket = { url: `ws://${url.host}`, token: url.searchParams.get("token") ?? "", home };
      else process.stderr.write(`${line}\n`);
    });
    [this.#child, this.rpc, this.lost] = [child, rpc, lost.promise];
    await rpc.request("initialize", {
      clientInfo: { name: "heddle-demo", version: HEDDLE_VERSION },
      // Approvals are left to whoever opens the dashboard.
      capabilities: { experimentalApi: true, optOutRequestMethods: APPROVAL_METHODS },
    });
  }

  async kill(): Promise<void> {
    if (this.#child?.kill("SIGKILL")) await this.lost.catch(ignore);
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#disposed = true;
    return this.kill();
  }
}
