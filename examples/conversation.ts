// A thread outlives the server that began it: follow it up, resume it in a new server, and fork it.
import { agent, openHeddle } from "heddle";

const guide = agent({ instructions: "You plan trips. Answer in one sentence." });

async function begin(): Promise<string> {
  await using heddle = await openHeddle();
  const run = heddle.start(guide, "I have three days in Lisbon.");
  console.log(await run.result());
  console.log(await run.followUp("I travel with a child.").result());
  return (await run.thread()).id;
}

const threadId = await begin();
await using heddle = await openHeddle();
console.log(await heddle.fork(guide, threadId, "What if it rains?").result());
console.log(await heddle.resume(guide, threadId, "What should I pack?").result());
