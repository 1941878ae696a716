import { expect, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { barriers } from "../support/barriers.ts";
import { input } from "../support/client.ts";
import { echo, gate, lastUserText, makeSite } from "../support/site.ts";

async function twoWorkers() {
  const bystanderMayEnd = gate();
  const script = (request) =>
    lastUserText(request) === "wait" ? [say("waiting"), pause(bystanderMayEnd.opened)] : echo(request);
  const site = await makeSite({ script, tables: "[heddle]\nworkers = 2\nworker_timeout_ms = 2000" });
  const worker = barriers(site.home);
  const client = await site.embed({ workerFiles: worker.workerFiles }).connect();
  const hold = async (threadId: string, text = "hold") => {
    const id = await client.begin(threadId, text);
    await client.waitFor("item/completed", ({ turnId, item }) => turnId === id && item.type === "agentMessage");
    return id;
  };
  return { site, worker, client, hold, bystanderMayEnd };
}

test.each([
  ["exit", /worker thread .* died/],
  ["throw", /worker broke/],
  ["spin", /stopped answering/],
] as const)(
  "a worker that is lost by %s fails its turn and loses nothing, and the other never notices",
  async (fault, message) => {
    const { site, worker, client, hold, bystanderMayEnd } = await twoWorkers();
    const [victim, bystander] = [await client.start(), await client.start()];
    expect(worker.workerOf(victim)).not.toBe(worker.workerOf(bystander));
    await client.turn(victim, "one");
    const [doomed, safe] = [await hold(victim), await hold(bystander, "wait")];
    await client.call("turn/steer", { threadId: victim, expectedTurnId: doomed, input: input("steer") });

    worker.inflict(victim, fault);
    expect(await client.ended(doomed)).toMatchObject({
      status: "failed",
      error: { message: expect.stringMatching(message) },
    });
    bystanderMayEnd.open();
    expect((await client.ended(safe)).status).toBe("completed");

    // No resume: the thread is still loaded, and the client still subscribed.
    expect((await client.turn(victim, "two")).status).toBe("completed");
    expect(await client.transcript(victim)).toEqual(["one", "re:one", "hold", "partial", "steer", "two", "re:two"]);
    expect((await client.turns(victim)).map(({ status }) => status)).toEqual(["completed", "failed", "completed"]);
    expect(JSON.stringify(site.requestsOf(victim).at(-1).input)).toMatch(/re:one.*partial.*steer.*two/);
  },
);

test("an error inside one session ends that session alone", async () => {
  const { worker, client, hold, bystanderMayEnd } = await twoWorkers();
  const [victim, , neighbour] = [await client.start(), await client.start(), await client.start()];
  expect(worker.workerOf(neighbour)).toBe(worker.workerOf(victim));
  const [doomed, safe] = [await hold(victim), await hold(neighbour, "wait")];

  worker.inflict(victim, "throwInAction");
  expect((await client.ended(doomed)).error.message).toBe("action broke");
  bystanderMayEnd.open();
  expect((await client.ended(safe)).status).toBe("completed");
  expect((await client.turn(victim, "again")).status).toBe("completed");
});

test("an ephemeral thread that is lost with its worker says so at its next use", async () => {
  const { worker, client, hold } = await twoWorkers();
  const threadId = await client.start({ ephemeral: true });
  const turnId = await hold(threadId);
  worker.inflict(threadId, "exit");
  expect((await client.ended(turnId)).status).toBe("failed");
  await client.waitFor("thread/closed");
  await expect(client.begin(threadId)).rejects.toThrow(/thread not found: .*ephemeral.*worker thread/);
});
