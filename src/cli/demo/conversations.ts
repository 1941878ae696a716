// Many conversations at once. Each tells the model a secret before the kill, and asks for it back afterwards.
import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { wordsOf } from "../../protocol/items.ts";
import { type Script, say, textsOf } from "../../testing/steps.ts";
import { check, count, duration, print, withProgress } from "./report.ts";
import type { DemoServer, DemoSetup } from "./setup.ts";
import { Turns } from "./turns.ts";

const AT_ONCE = 100;
const QUESTION = "What is my code word?";

interface Conversation {
  threadId: string;
  word: string;
  said: string[];
}

/** It keeps nothing between requests, so it can know the word only from the history that the server sends. */
const script: Script = (request) => {
  const texts = textsOf(request, "user");
  if (texts.at(-1) !== QUESTION) return [say("I will ", "remember ", "that.")];
  return [say(/code word is (\w+)/.exec(texts.join("\n"))?.[1] ?? "You never told me.")];
};

async function begin({ rpc }: DemoServer, turns: Turns): Promise<Conversation> {
  const { thread } = await rpc.request("thread/start", {});
  const word = randomUUID().slice(0, 8);
  const prompt = `My code word is ${word}.`;
  return { threadId: thread.id, word, said: [prompt, await turns.ask(thread.id, prompt)] };
}

export async function holdConversations({ model }: DemoSetup, server: DemoServer, total: number): Promise<void> {
  const limit = pLimit(AT_ONCE);
  const conversations: Conversation[] = [];
  model.script = script;

  print(`\n2. ${count(total)} conversations outlive their server`);
  const before = new Turns(server);
  const beginMs = await withProgress("conversations", total, (advance) =>
    limit.map(Array.from({ length: total }), async () => {
      conversations.push(await begin(server, before));
      advance();
    }),
  );
  print(`  Started them, with a turn each, in ${duration(beginMs)}: ${count((total * 1000) / beginMs)} a second.`);

  await server.kill();
  const killedAtMs = performance.now();
  await server.start();
  print(`  Killed the server with SIGKILL. A new one answered ${duration(performance.now() - killedAtMs)} later.`);

  const after = new Turns(server);
  let [whole, remembered] = [0, 0];
  const resumeMs = await withProgress("resumed", total, (advance) =>
    limit.map(conversations, async ({ threadId, word, said }) => {
      const { thread } = await server.rpc.request("thread/resume", { threadId });
      const stored = thread.turns.flatMap(({ items }) => items.map(wordsOf));
      if (isDeepStrictEqual(stored, said)) whole++;
      if ((await after.ask(threadId, QUESTION)) === word) remembered++;
      advance();
    }),
  );
  print(`  Resumed them, with a second turn each, in ${duration(resumeMs)}.`);
  check(`${count(whole)} of ${count(total)} histories came back whole`, whole === total);
  check(`${count(remembered)} of ${count(total)} recalled a word from before the kill`, remembered === total);
}
