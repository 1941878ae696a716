import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ThreadManager, type ThreadManagerOptions } from "../../src/server/thread-manager.ts";
import { pause, say, startModel, textsOf } from "../../src/testing/index.ts";
import { connectTo, ProcessClient } from "./client.ts";

// Not the temporary folder, which a sandbox may write.
const SCRATCH = join(homedir(), ".cache", "heddle-tests");

export const forever = new Promise<never>(() => {});

export function gate<Value = void>() {
  let open!: (value: Value) => void;
  const opened = new Promise<Value>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export const lastUserText = (request): string => textsOf(request, "user").at(-1) ?? "";

/** Answers "re:<text>". To "hold" it says "partial" and never ends. */
export const echo = (request) =>
  lastUserText(request) === "hold" ? [say("partial"), pause(forever)] : [say(`re:${lastUserText(request)}`)];

export const holds = (request, text: string) => JSON.stringify(request.input).includes(text);

/** A home, a workspace and a scripted model. All that it starts is ended with the test. */
export async function makeSite({ script = echo as any, top = "", provider = "", tables = "", record = true } = {}) {
  mkdirSync(SCRATCH, { recursive: true });
  const root = realpathSync(mkdtempSync(join(SCRATCH, "site-")));
  const [home, cwd] = [join(root, "home"), join(root, "work")];
  const model = await startModel(script, { record });
  mkdirSync(home);
  mkdirSync(cwd);
  writeFileSync(
    join(home, "config.toml"),
    `model = "scripted"\nmodel_provider = "scripted"\n${top}\n[model_providers.scripted]\nname = "scripted"\nbase_url = "${model.url}"\n${provider}\n${tables}\n`,
  );
  const cleanups: (() => unknown)[] = [];
  onTestFinished(async () => {
    await Promise.all(cleanups.map((cleanup) => cleanup()));
    await model.close();
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    // A turn may recover from a refusal, which would hide that its request broke a vendor's rule.
    expect(model.refusals).toEqual([]);
  });

  const env = { PATH: process.env.PATH, HOME: root, SHELL: "/bin/bash", HEDDLE_HOME: home };
  const spawnServer = (options: ConstructorParameters<typeof ProcessClient>[0] = {}) => {
    const client = new ProcessClient({ cwd, ...options, env: { ...env, ...options.env } });
    cleanups.push(() => client.kill());
    return client;
  };
  const embed = (options: ThreadManagerOptions = {}) => {
    const threads = new ThreadManager({ home, cwd, ...options });
    cleanups.push(() => threads.shutdown());
    return Object.assign(threads, { connect: () => connectTo(threads.server) });
  };
  /** Starts a server process on the home, and shakes hands with it. */
  const launch = async (options?: Parameters<typeof spawnServer>[0]) => {
    const client = spawnServer(options);
    await client.initialize();
    return client;
  };
  const requestsOf = (threadId: string): any[] =>
    model.requests.filter((request) => request.headers["thread-id"] === threadId);
  return { root, home, cwd, env, model, requestsOf, spawnServer, launch, embed };
}
