// `heddle demo`: two jobs on a real server process, which is killed in the middle of each.
import { constants } from "node:os";
import * as z from "zod";
import { invalidParams } from "../protocol/errors.ts";
import { checkSandbox } from "../sandbox/sandbox.ts";
import { holdConversations } from "./demo/conversations.ts";
import { fanOut } from "./demo/fan-out.ts";
import { print } from "./demo/report.ts";
import { ServerProcess } from "./demo/server-process.ts";
import { openStage, type Stage } from "./demo/stage.ts";
import { untilSignalled } from "./signals.ts";

const SIGNAL_EXIT_BASE = 128;
const MAX_CONVERSATIONS = 100_000;
const Conversations = z.coerce.number().int().min(1).max(MAX_CONVERSATIONS);

async function play(stage: Stage, server: ServerProcess, conversations: number): Promise<void> {
  print("Heddle's demo. The model is scripted and runs offline; the server, store and sandbox are the real ones.");
  await server.start();
  await holdConversations(stage, server, conversations);
  const problem = await checkSandbox();
  if (problem) return print(`\nSkipped the subagents, which need the sandbox. ${problem}`);
  await fanOut(stage, server);
  print("\nEvery check passed.");
}

export async function runDemo(options: { conversations: string }): Promise<void> {
  const conversations = Conversations.safeParse(options.conversations).data;
  if (!conversations) throw invalidParams(`--conversations takes a whole number from 1 to ${MAX_CONVERSATIONS}.`);
  const signalled = untilSignalled();
  await using stage = await openStage();
  await using server = new ServerProcess(stage);
  const signal = await Promise.race([play(stage, server, conversations), signalled]);
  if (signal) process.exitCode = SIGNAL_EXIT_BASE + constants.signals[signal];
}
