// What the dashboard shows once the checks have run: a review under way, and other conversations in the background.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../support/deferred.ts";
import type { DemoServer, DemoSetup } from "./setup.ts";
import { REVIEW_REQUEST, SOURCE, showcaseScript, TEAMS } from "./showcase-script.ts";

const TASKS = ["Summarise ticket", "Translate article", "Triage crash report", "Draft release note", "Label photo set"];
const MURMURING_THREADS = 60;
const MURMUR_INTERVAL_MS = 125;
/** Ten minutes' worth, so that a demo that is left open does not fill the disk. */
const MURMURS = 4800;

const input = (text: string) => [{ type: "text" as const, text }];

async function murmur({ rpc }: DemoServer, threadIds: string[]): Promise<void> {
  for (let turn = 0; turn < MURMURS; turn++) {
    await sleep(Math.random() * 2 * MURMUR_INTERVAL_MS);
    const threadId = threadIds[turn % threadIds.length] as string;
    await rpc.request("turn/start", { threadId, input: input(`${TASKS[turn % TASKS.length]} ${100 + turn}`) });
  }
}

/** Starts both, and returns the id of the review's lead. */
export async function startShowcase({ model, workspace }: DemoSetup, server: DemoServer): Promise<string> {
  const { rpc } = server;
  await mkdir(join(workspace, "src"));
  for (const name of Object.values(TEAMS).flat()) await writeFile(join(workspace, "src", `${name}.js`), SOURCE);
  model.script = showcaseScript;

  const start = async (): Promise<string> => (await rpc.request("thread/start", {})).thread.id;
  const others = await Promise.all(Array.from({ length: MURMURING_THREADS }, start));
  const threadId = await start();
  await rpc.request("turn/start", { threadId, input: input(REVIEW_REQUEST) });
  // It ends with the server.
  murmur(server, others).catch(ignore);
  return threadId;
}
