// Input that joins a running turn.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { textsOf } from "../../src/testing/index.ts";
import { input } from "../support/client.ts";
import { makeSite } from "../support/site.ts";

const HOOK =
  '[[hooks.UserPromptSubmit]]\nhooks = [{ type = "command", command = "grep -q BLOCKED && { echo no >&2; exit 2; }; true" }]';

test.each(["an interrupt", "a crash", "a fork"])(
  "after %s, a steer reaches the model only if the hook lets it, and only once",
  async (cause) => {
    const site = await makeSite({ tables: HOOK });
    let client = await site.launch();
    for (const { key, currentHash } of (await client.call("hooks/list")).data[0].hooks)
      appendFileSync(
        join(site.home, "config.toml"),
        `[hooks.state.${JSON.stringify(key)}]\ntrusted_hash = "${currentHash}"\n`,
      );
    let threadId = await client.start();
    const turnId = await client.begin(threadId, "hold");
    await client.waitFor("item/agentMessage/delta");
    for (const text of ["BLOCKED", "ALLOWED"])
      await client.call("turn/steer", { threadId, expectedTurnId: turnId, input: input(text) });
    if (cause === "a crash") {
      await client.kill();
      client = await site.launch();
      await client.call("thread/resume", { threadId });
    } else await client.call("turn/interrupt", { threadId, turnId });
    if (cause === "a fork") threadId = (await client.call("thread/fork", { threadId })).thread.id;

    for (const text of ["next", "last"]) await client.turn(threadId, text);
    expect(textsOf(site.model.requests.at(-1)!, "user").filter((text) => /^\w+$/.test(text))).toEqual([
      "hold",
      "ALLOWED",
      "next",
      "last",
    ]);
    expect(await client.transcript(threadId)).toEqual(expect.arrayContaining(["BLOCKED", "ALLOWED"]));
  },
);

test("a turn/start that would join a turn with another outputSchema is refused, and one with the same joins", async () => {
  const client = await (await makeSite()).launch();
  const threadId = await client.start();
  const outputSchema = { type: "object" };
  const turnId = await client.begin(threadId, "hold", { outputSchema });
  await expect(client.begin(threadId, "REFUSED", { outputSchema: { type: "object", title: "other" } })).rejects.toThrow(
    /outputSchema/,
  );
  expect(await client.begin(threadId, "joined", { outputSchema })).toBe(turnId);
  await client.call("turn/interrupt", { threadId, turnId });
  expect(await client.transcript(threadId)).not.toContain("REFUSED");
});
