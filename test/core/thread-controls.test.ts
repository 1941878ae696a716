import { expect, test } from "vitest";
import { agentSite, shell, spawnFrom } from "../support/agents.ts";
import { makeSite } from "../support/site.ts";

test("settings changed between turns are announced, stored, and used by the next turn", async () => {
  const site = await makeSite();
  let client = await site.launch();
  const threadId = await client.start();
  await client.turn(threadId);
  const update = (settings) => client.call("thread/settings/update", { threadId, ...settings });
  await update({ model: "other", effort: "high" });
  await update({ effort: "high" });
  expect(client.seen("thread/settings/updated")).toMatchObject([
    { threadSettings: { model: "other", effort: "high" } },
  ]);
  await expect(update({ permissions: ":workspace", sandboxPolicy: { type: "readOnly" } })).rejects.toThrow("combined");
  await expect(update({ threadId: await spawnFrom(client, threadId, "a"), effort: "low" })).rejects.toThrow("subagent");
  await client.kill();

  client = await site.launch();
  await client.call("thread/resume", { threadId });
  await client.turn(threadId);
  expect(site.requestsOf(threadId)).toMatchObject([
    { model: "scripted" },
    { model: "other", reasoning: { effort: "high" } },
  ]);
});

test("the commands that a turn left running are listed, and ended singly or together", async () => {
  const waiting = ["sleep 1001", "sleep 1002", "sleep 1003"].map((cmd) => shell(cmd, { yield_time_ms: 250 }));
  const client = await (await agentSite({ "/root": [[shell("true"), ...waiting]] })).launch();
  const threadId = await client.start();
  const list = () => client.call("thread/backgroundTerminals/list", { threadId });
  const terminate = (processId: string) => client.call("thread/backgroundTerminals/terminate", { threadId, processId });
  expect(await list()).toEqual({ data: [], nextCursor: null });
  await client.turn(threadId);

  const { data } = await list();
  expect(data.map(({ command }) => /sleep \d+/.exec(command)![0]).sort()).toEqual([
    "sleep 1001",
    "sleep 1002",
    "sleep 1003",
  ]);
  const [{ processId, itemId }, ...rest] = data;
  expect(await terminate(processId)).toEqual({ terminated: true });
  expect(await terminate(processId)).toEqual({ terminated: false });
  await client.waitFor("item/completed", ({ item }) => item.id === itemId);
  expect((await list()).data).toEqual(rest);

  await client.call("thread/backgroundTerminals/clean", { threadId });
  for (const left of rest) await client.waitFor("item/completed", ({ item }) => item.id === left.itemId);
  expect((await list()).data).toEqual([]);
});
