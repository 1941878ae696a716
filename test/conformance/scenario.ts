// The scenarios of this folder see the server as a client does: the built command on stdio, with a scripted model.
import { expect, vi } from "vitest";
import { say } from "../../src/testing/index.ts";
import { makeSite } from "../support/site.ts";

interface ScenarioOptions extends NonNullable<Parameters<typeof makeSite>[0]> {
  /** Writes files before the server starts. */
  prepare?(site: Awaited<ReturnType<typeof makeSite>>): unknown;
  env?: Record<string, string>;
  /** False leaves the handshake to the test. */
  initialize?: boolean;
}

/** A fresh home, a model that says "ok" unless it is given a script, and a client of a server on that home. */
export async function openScenario({ prepare, env, initialize = true, ...options }: ScenarioOptions = {}) {
  const site = await makeSite({ script: () => [say("ok")], ...options });
  await prepare?.(site);
  const start = () => (initialize ? site.launch({ env }) : site.spawnServer({ env }));
  let newest = await start();
  /** Stops the newest server, and returns a client of another on the same home. */
  async function restart({ kill = false } = {}) {
    await (kill ? newest.kill() : newest.stop());
    newest = await start();
    return newest;
  }
  return { client: newest, model: site.model, site, restart };
}

export const refused = (reply: Promise<unknown>, message = /./, rpcCode = -32600) =>
  expect(reply).rejects.toMatchObject({ rpcCode, message: expect.stringMatching(message) });

/** Polls until `check` gives something truthy, and returns that. */
export const until = <Value>(check: () => Value | Promise<Value>) =>
  vi.waitUntil(check, { timeout: 30_000, interval: 20 });
