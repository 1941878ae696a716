// A lead hands out files of numbers to sandboxed subagents, and the server is killed while they work.
import { randomInt } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { HeddleError } from "../../protocol/errors.ts";
import type { Item, ThreadItem } from "../../protocol/items.ts";
import { deferred } from "../../support/deferred.ts";
import { COMMANDS, fanOutScript, NUMBERS_FILE, RUNS_FILE } from "./fan-out-script.ts";
import { check, count, duration, print, withProgress } from "./report.ts";
import { type DemoServer, type DemoSetup, MAX_RUNNING_AGENTS } from "./setup.ts";
import { Turns } from "./turns.ts";

const SUBAGENTS = 24;
const NUMBERS_EACH = 2000;
const TOTAL_COMMANDS = SUBAGENTS * Object.keys(COMMANDS).length;

type Command = Item<"commandExecution">;

/** Writes each subagent's numbers, and works out the answer that the tree must reach. */
async function layOutWork(workspace: string): Promise<{ folders: Map<string, string>; expected: number }> {
  const folders = new Map<string, string>();
  let expected = 0;
  for (let part = 1; part <= SUBAGENTS; part++) {
    const folder = join(workspace, `part_${part}`);
    const numbers = Array.from({ length: NUMBERS_EACH }, () => randomInt(NUMBERS_EACH));
    await mkdir(folder);
    await writeFile(join(folder, NUMBERS_FILE), `${numbers.join("\n")}\n`);
    for (const number of new Set(numbers)) expected += number;
    folders.set(`part_${part}`, folder);
  }
  return { folders, expected };
}

function onItem({ rpc }: DemoServer, listener: (item: ThreadItem) => void): void {
  rpc.listen(({ method, params }) => {
    if (method === "item/completed") listener(params?.item as ThreadItem);
  });
}

/** Sets the lead to work, and kills the server once half the commands have finished. Returns those commands. */
async function workUntilKilled(server: DemoServer, leadId: string): Promise<Command[]> {
  const finished: Command[] = [];
  const halfway = deferred();
  let spawned = 0;
  await withProgress("commands", TOTAL_COMMANDS, (advance) => {
    onItem(server, (item) => {
      if (item.type === "subAgentActivity" && item.kind === "started") spawned++;
      if (item.type !== "commandExecution") return;
      finished.push(item);
      advance();
      if (spawned === SUBAGENTS && finished.length >= TOTAL_COMMANDS / 2) halfway.resolve();
    });
    const endedEarly = new Turns(server).ask(leadId, "Add up the distinct numbers of each part.").then((answer) => {
      throw new HeddleError("turn_failed", `The lead answered before the server could be killed: ${answer}`);
    });
    return Promise.race([halfway.promise, endedEarly]);
  });
  await server.kill();
  return finished;
}

async function ranOnce({ cwd, command }: Command): Promise<boolean> {
  const name = /echo (\w+)/.exec(command)?.[1];
  const runs = (await readFile(join(cwd, RUNS_FILE), "utf8")).split("\n");
  return runs.filter((run) => run === name).length === 1;
}

export async function fanOut({ model, workspace }: DemoSetup, server: DemoServer): Promise<void> {
  const { folders, expected } = await layOutWork(workspace);
  model.script = fanOutScript(folders);

  print(`\n2. A lead and ${SUBAGENTS} sandboxed subagents, ${MAX_RUNNING_AGENTS} at a time, outlive their server`);
  const { thread } = await server.rpc.request("thread/start", { sandbox: "workspace-write", approvalPolicy: "never" });
  const threadId = thread.id;
  const finished = await workUntilKilled(server, threadId);
  print(`  Killed the server with SIGKILL when ${finished.length} of their ${TOTAL_COMMANDS} commands had finished.`);

  await server.start();
  let [answer, continued] = ["", 0];
  const continueMs = await withProgress("commands", TOTAL_COMMANDS - finished.length, async (advance) => {
    onItem(server, ({ type }) => type === "commandExecution" && advance());
    answer = await new Turns(server).answerTo(threadId, async () => {
      continued = (await server.rpc.request("heddle/tree/continue", { threadId })).continued.length;
    });
  });
  print(`  heddle/tree/continue carried on ${continued} agents, which finished in ${duration(continueMs)}.`);

  const once = (await Promise.all(finished.map(ranOnce))).filter(Boolean).length;
  check(`the lead answered ${answer}, and the files add up to ${expected}`, answer === String(expected));
  check(`${count(once)} of the ${count(finished.length)} finished commands ran only once`, once === finished.length);
}
