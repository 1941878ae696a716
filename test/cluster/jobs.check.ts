import { expect, onTestFinished, test } from "vitest";
import { agent, connect } from "../../src/index.ts";
import { pause, say } from "../../src/testing/index.ts";
import { opening, taskOf } from "../library/support.ts";
import { gate, makeSite } from "../support/site.ts";
import { twoNodes } from "./support.ts";

test("a job has one runner in the cluster, outlives the node that hosts it, and runs again for nothing", async () => {
  const [asked, held] = [gate(), gate()];
  const site = await makeSite({
    script: (request) => [
      ...(taskOf(request) === "slow" ? [opening(asked, pause(held.opened))] : []),
      say(`re:${taskOf(request)}`),
    ],
  });
  const { near, far, client, hostOf } = await twoNodes(site);
  const open = async ({ address }) => {
    const heddle = await connect(address, { home: site.home });
    onTestFinished(() => heddle.close());
    return heddle;
  };
  const probe = await open(near);
  const host = await hostOf(client, (await probe.job("j", { maxRunning: 1 })).threadId);
  const survivor = host === near ? far : near;
  const heddle = await open(survivor);
  await expect(heddle.job("j")).rejects.toMatchObject({ code: "already_running" });
  await probe.close();

  const worker = agent({ instructions: "worker" });
  const job = await heddle.job("j", { maxRunning: 1 });
  expect([await job.spawn(worker, "quick").result(), await job.step("s", () => 1)]).toEqual(["re:quick", 1]);
  const slow = job.spawn(worker, "slow");
  await Promise.all([asked.opened, slow.thread()]);
  const queued = job.spawn(worker, "queued");
  await queued.thread();
  await host!.end("SIGKILL");
  held.open();
  expect([await slow.result(), await queued.result()]).toEqual(["re:slow", "re:queued"]);
  await heddle.close();

  const again = await (await open(survivor)).job("j");
  const answers = await Promise.all(["quick", "slow"].map((task) => again.spawn(worker, task).result()));
  expect([answers, await again.step("s", () => 2)]).toEqual([["re:quick", "re:slow"], 1]);
  expect(site.model.requests.map(taskOf).sort()).toEqual(["queued", "quick", "slow", "slow"]);
});
