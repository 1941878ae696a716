// `heddle demo`: a job and a load of conversations on a real server process, which is killed in the middle of each.
import { constants } from "node:os";
import * as z from "zod";
import { type Dashboard, serveDashboard } from "../dashboard/dashboard.ts";
import { remoteServer } from "../dashboard/remote-server.ts";
import { checkSandbox } from "../environment/local/sandbox/check-sandbox.ts";
import { invalidParams } from "../protocol/errors.ts";
import { announcement } from "./dashboard.ts";
import { holdConversations } from "./demo/conversations.ts";
import { runJob } from "./demo/job.ts";
import { print } from "./demo/report.ts";
import { ServerProcess } from "./demo/server-process.ts";
import { type DemoSetup, openStage } from "./demo/setup.ts";
import { startShowcase } from "./demo/showcase.ts";
import { untilSignalled } from "./signals.ts";

const SIGNAL_EXIT_BASE = 128;
const MAX_CONVERSATIONS = 100_000;
const Conversations = z.coerce.number().int().min(1).max(MAX_CONVERSATIONS);

async function play(setup: DemoSetup, server: ServerProcess, conversations: number): Promise<void> {
  await server.start();
  const problem = await checkSandbox();
  if (problem) print(`\nSkipped the job, which needs the sandbox. ${problem}`);
  else await runJob(setup, server);
  await holdConversations(setup, server, conversations);
  if (!problem) print("\nEvery check passed.");
}

async function stayOpen(setup: DemoSetup, server: ServerProcess, { url }: Dashboard): Promise<never> {
  const leadId = await startShowcase(setup, server);
  print("\nA tree of agents is now reviewing some code, and one of them will ask for your approval. To watch:");
  print(`\n  ${url}#/agents/${leadId}\n\nCtrl-C stops the demo and removes its files.`);
  return server.lost;
}

export async function runDemo(options: { conversations: string; dashboard?: boolean }): Promise<void> {
  const conversations = Conversations.safeParse(options.conversations).data;
  if (!conversations) throw invalidParams(`--conversations takes a whole number from 1 to ${MAX_CONVERSATIONS}.`);
  const isWatched = options.dashboard ?? Boolean(process.stdout.isTTY && !process.env.CI);
  const signalled = untilSignalled();
  await using setup = await openStage();
  await using server = new ServerProcess(setup, isWatched);
  // The page is served from here, so that it keeps its URL while servers come and go.
  await using dashboard = isWatched ? await serveDashboard(remoteServer(() => server.socket)) : null;

  print("Heddle's demo. The model is scripted and runs offline; the server, store and sandbox are the real ones.");
  if (dashboard) process.stdout.write(announcement(dashboard));
  const signal = await Promise.race([play(setup, server, conversations), signalled]);
  if (signal) process.exitCode = SIGNAL_EXIT_BASE + constants.signals[signal];
  else if (dashboard) await Promise.race([stayOpen(setup, server, dashboard), signalled]);
}
