import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BroadcastChannel } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { pause, say } from "../../src/testing/index.ts";
import { fixtureFile } from "../support/barriers.ts";
import { input } from "../support/client.ts";
import { echo, gate, lastUserText, makeSite } from "../support/site.ts";

/** Each step's acknowledgement, and what must be true of a new server once it has been given. */
const STEPS: [string, (client, state) => Promise<unknown>, (client, state) => Promise<unknown>][] = [
  ["thread/start", async (client, state) => (state.id = await client.start()), (client, { id }) => client.turns(id)],
  [
    "turn/start",
    async (client, state) => (state.turn = await client.begin(state.id, "hold")),
    async (client, { id }) => expect(await client.transcript(id)).toContain("hold"),
  ],
  [
    "item/completed",
    (client) => client.waitFor("item/completed", ({ item }) => item.text === "partial"),
    async (client, { id }) => expect(await client.transcript(id)).toContain("partial"),
  ],
  [
    "turn/steer",
    (client, { id, turn }) => client.call("turn/steer", { threadId: id, expectedTurnId: turn, input: input("steer") }),
    async (client, { id }) => expect(await client.transcript(id)).toContain("steer"),
  ],
  [
    "turn/completed",
    async (client, { id, turn }) =>
      client.call("turn/interrupt", { threadId: id, turnId: turn }).then(() => client.turn(id, "two")),
    async (client, { id }) => expect((await client.turns(id))[1].status).toBe("completed"),
  ],
  [
    "thread/name/set",
    (client, { id }) => client.call("thread/name/set", { threadId: id, name: "Named" }),
    async (client) => expect((await client.call("thread/list", { searchTerm: "Named" })).data).not.toEqual([]),
  ],
  [
    "thread/fork",
    async (client, state) => (state.fork = (await client.call("thread/fork", { threadId: state.id })).thread.id),
    async (client, { fork }) => expect(await client.turns(fork)).toHaveLength(2),
  ],
  [
    "thread/revert",
    (client, { id, turn }) => client.call("thread/revert", { threadId: id, beforeTurnId: turn }),
    async (client, { id }) => expect(await client.turns(id)).toEqual([]),
  ],
  [
    "thread/delete",
    (client, { id }) => client.call("thread/delete", { threadId: id }),
    (client, { id }) => expect(client.turns(id)).rejects.toThrow(id),
  ],
];

test.each(STEPS.map(([name], index) => [name, index] as const))(
  "kill -9 just after %s loses nothing",
  async (_, last) => {
    const site = await makeSite();
    const [first, state] = [await site.launch(), {}];
    for (const [, act] of STEPS.slice(0, last + 1)) await act(first, state);
    await first.kill();
    await STEPS[last]![2](await site.launch(), state);
  },
);

test("when the store's worker dies, an idle thread never notices and a busy one loses nothing acknowledged", async () => {
  const site = await makeSite();
  const channel = new BroadcastChannel(`store of ${site.home}`);
  onTestFinished(() => channel.close());
  const client = await site.embed({ workerFiles: { store: fixtureFile("mortal-store") } }).connect();
  const [idle, busy, ephemeral] = [await client.start(), await client.start(), await client.start({ ephemeral: true })];
  await client.turn(idle, "before");

  const completed: string[] = [];
  for (let count = 0; count < 40; count++) {
    if (count % 10 === 1) channel.postMessage("die");
    const turn = await client
      .turn(busy, `turn ${count}`)
      .catch((error) => void expect(error.code).toMatch(/store_failed|internal|worker_lost/));
    if (turn?.status === "completed") completed.push(`re:turn ${count}`);
  }
  expect(completed.length).toBeGreaterThan(20);
  expect(await client.transcript(busy)).toEqual(expect.arrayContaining(completed));
  for (const threadId of [idle, ephemeral]) expect((await client.turn(threadId, "after")).status).toBe("completed");
  expect(await client.transcript(idle)).toEqual(["before", "re:before", "after", "re:after"]);
});

test.each(["SIGTERM", "the end of stdin"])(
  "at %s each request in flight is answered, and the exit code is 0",
  async (how) => {
    const site = await makeSite();
    const client = await site.launch();
    const threadId = await client.start();
    const turnId = await client.begin(threadId, "hold");
    const starts = Array.from({ length: 200 }, () => client.start());
    await starts[0];
    if (how === "SIGTERM") client.process.kill("SIGTERM");
    else client.process.stdin.end();
    const outcomes = await Promise.allSettled(starts);
    expect(await client.exited).toEqual([0, null]);
    expect(
      outcomes.filter((outcome) => outcome.status === "rejected" && outcome.reason.code !== "shutting_down"),
    ).toEqual([]);
    expect((await client.ended(turnId)).status).toBe("interrupted");

    const next = await site.launch();
    for (const outcome of outcomes)
      if (outcome.status === "fulfilled") await next.call("thread/read", { threadId: outcome.value });
    expect((await next.call("heddle/tree/continue", { threadId })).continued).toEqual([threadId]);
  },
);

test.runIf(process.platform === "linux")(
  "on a full disk no turn reads completed unsaved, and work resumes with space",
  async () => {
    const mayAnswer = gate();
    const site = await makeSite({
      script: (request) =>
        lastUserText(request) === "long" ? [pause(mayAnswer.opened), say("x".repeat(200_000))] : echo(request),
    });
    // A small file system that only the server sees.
    const mount =
      'config=$(cat "$HEDDLE_HOME/config.toml") && mount -t tmpfs -o size=8m none "$HEDDLE_HOME" && echo "$config" > "$HEDDLE_HOME/config.toml" && exec "$@"';
    const client = await site.launch({ wrapper: ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"] });
    const filler = join(`/proc/${client.process.pid}/root`, site.home, "filler");
    const threadId = await client.start();
    await client.turn(threadId, "before");
    const turnId = await client.begin(threadId, "long");

    expect(() => writeFileSync(filler, Buffer.alloc(9 << 20))).toThrow(/ENOSPC/);
    mayAnswer.open();
    expect(await client.ended(turnId)).toMatchObject({
      status: "failed",
      error: { message: expect.stringMatching(/disk is full/) },
    });
    await expect(client.begin(threadId, "y".repeat(200_000))).rejects.toThrow(/disk is full/);
    expect((await client.turns(threadId)).map(({ status }) => status === "completed")).toEqual([true, false]);
    expect((await client.turn(await client.start({ ephemeral: true }))).status).toBe("completed");

    rmSync(filler);
    expect((await client.turn(threadId, "after")).status).toBe("completed");
    expect(await client.transcript(threadId)).toEqual(["before", "re:before", "long", "after", "re:after"]);
  },
);
