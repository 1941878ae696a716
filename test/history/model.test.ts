import * as fc from "fast-check";
import { expect, test } from "vitest";
import { textsOf } from "../../src/testing/index.ts";
import { makeSite } from "../support/site.ts";
import { tableSizes } from "../support/store.ts";

const step = fc.record({
  action: fc.constantFrom(
    "turn",
    "turn",
    "turn",
    "fork",
    "forkAfter",
    "forkBefore",
    "copy",
    "revert",
    "delete",
    "archive",
    "restart",
  ),
  thread: fc.nat(),
  turn: fc.nat(),
});

test("random turns, forks, reverts, deletes and restarts agree with a list of turns for each thread", async () => {
  const site = await makeSite();
  let serial = 0;
  const run = async (steps) => {
    let threads = site.embed();
    let client = await threads.connect();
    const expected = new Map<string, { id: string; text: string }[]>();

    for (const { action, ...picks } of steps) {
      if (expected.size === 0) expected.set(await client.start(), []);
      const [threadId, turns] = [...expected][picks.thread % expected.size]!;
      const at = picks.turn % Math.max(turns.length, 1);
      const fork = async (cut, kept) =>
        expected.set((await client.call("thread/fork", { threadId, ...cut })).thread.id, kept);
      if (action === "turn" || action === "revert") await client.call("thread/resume", { threadId });

      if (action === "turn") {
        const text = `word${serial++}.`;
        expected.set(threadId, [...turns, { id: (await client.turn(threadId, text)).id, text }]);
        const heard = textsOf(site.model.requests.at(-1)!, "user").filter((said) => said.startsWith("word"));
        expect(heard).toEqual([...turns.map((turn) => turn.text), text]);
      } else if (action === "fork") await fork({}, turns);
      else if (action === "copy") expected.set((await threads.fork(threadId, {}, { copy: true })).id, turns);
      else if (action === "delete") {
        await client.call("thread/delete", { threadId });
        expected.delete(threadId);
      } else if (action === "archive") {
        await client.call("thread/archive", { threadId });
        await client.call("thread/unarchive", { threadId });
      } else if (action === "restart") {
        await threads.shutdown();
        threads = site.embed();
        client = await threads.connect();
      } else if (turns.length === 0) continue;
      else if (action === "forkAfter") await fork({ lastTurnId: turns[at]!.id }, turns.slice(0, at + 1));
      else if (action === "forkBefore") await fork({ beforeTurnId: turns[at]!.id }, turns.slice(0, at));
      else {
        await client.call("thread/revert", { threadId, beforeTurnId: turns[at]!.id });
        expected.set(threadId, turns.slice(0, at));
      }

      for (const [id, kept] of expected)
        expect(await client.transcript(id)).toEqual(kept.flatMap(({ text }) => [text, `re:${text}`]));
    }

    for (const { text } of [...expected.values()].flatMap((turns) => turns.slice(0, 1))) {
      const found = (await client.call("thread/search", { searchTerm: text, limit: 100 })).data.map(
        ({ thread }) => thread.id,
      );
      const holders = [...expected].flatMap(([id, turns]) => (turns.some((turn) => turn.text === text) ? [id] : []));
      expect(found.sort()).toEqual(holders.sort());
    }
    for (const threadId of expected.keys()) await client.call("thread/delete", { threadId });
    await threads.shutdown();
    expect(tableSizes(site.home)).toEqual({ threads: 0, entries: 0, segments: 0, blobs: 0, blob_values: 0, inbox: 0 });
  };
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 25, maxLength: 40 }), run), {
    seed: 20270102,
    numRuns: 8,
    endOnFailure: true,
  });
});
