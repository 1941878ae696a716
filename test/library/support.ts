import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { connect, type HeddleEvent, openHeddle } from "../../src/index.ts";
import { call, say, textsOf, trailingOutputs } from "../../src/testing/index.ts";
import { listeningSite } from "../sockets/support.ts";
import { makeSite } from "../support/site.ts";

export const instructionsOf = (request): string => textsOf(request, "developer")[0]!;

/** The text of a task, without the heading of its mail. */
export const taskOf = (request): string => textsOf(request, "user").at(-1)!.split("\n").at(-1)!;

/** Makes the calls, and then answers with what they returned. */
export const relay = (request, ...calls) => {
  const outputs = trailingOutputs(request);
  return outputs.length ? [say(outputs.map(({ output }) => output).join("|"))] : calls;
};

/** The model's parts in examples/review.ts. */
export const reviewScript = (request) =>
  instructionsOf(request) === "Review one file."
    ? [say(JSON.stringify({ bugs: [`bug in ${taskOf(request)}`] }))]
    : relay(request, call("review", { paths: ["a.ts", "b.ts"] }));

/** Opens a gate on the way to a value. */
export function opening<Value>({ open }: { open(): void }, value: Value): Value {
  open();
  return value;
}

export const REVIEW_ANSWER = '[{"bugs":["bug in a.ts"]},{"bugs":["bug in b.ts"]}]';

export function makeRepository(cwd: string, files: Record<string, string>) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  execFileSync(
    "sh",
    ["-c", "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm first"],
    { cwd },
  );
}

export async function localSite(options = {}) {
  const site = await makeSite(options);
  const open = async () => {
    const heddle = await openHeddle({ home: site.home, cwd: site.cwd });
    onTestFinished(() => heddle.close());
    return heddle;
  };
  return { ...site, open, heddle: await open() };
}

export async function remoteSite(options = {}) {
  const site = await listeningSite(options);
  const open = async () => {
    const heddle = await connect(site.listener.url, { token: site.listener.token, home: site.home });
    onTestFinished(() => heddle.close());
    return heddle;
  };
  return { ...site, open, heddle: await open() };
}

export async function eventsOf(run: AsyncIterable<HeddleEvent>): Promise<any[]> {
  const events: HeddleEvent[] = [];
  for await (const event of run) events.push(event);
  return events;
}

export async function untilDelta(run: AsyncIterable<HeddleEvent>) {
  for await (const { method } of run) if (method === "item/agentMessage/delta") return;
  throw new Error("The run ended with no delta.");
}
