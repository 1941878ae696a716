import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";

const simulate = async (...args: string[]) =>
  (await promisify(execFile)(process.execPath, ["test/simulation/main.ts", ...args]).catch((failure) => failure))
    .stdout as string;

test("no interleaving of 150 seeds breaks an invariant, and they do reach mail, reverts, faults and duplicates", async () => {
  const output = await simulate("--seeds", "150");
  expect(output).toContain('"passed":150');
  const { counts } = JSON.parse(output);
  for (const kind of [
    "item/completed interacted",
    "turn/completed failed",
    "turn/completed interrupted",
    "thread/reverted",
    "thread/closed",
    "already_running",
    "store_failed",
    "worker_lost",
  ]) {
    expect(counts[kind], kind).toBeGreaterThan(2);
  }
});

test("a seed runs the same alone as in a batch", async () => {
  const digests = [await simulate("--from", "0", "--seeds", "20"), await simulate("--from", "19", "--seeds", "1")].map(
    (output) => JSON.parse(output).lastDigest,
  );
  expect(digests[0]).toBe(digests[1]);
});

test("it finds a manager that publishes without checking, and prints a seed that shows it again", async () => {
  const [, seed] = /Seed (\d+) failed/.exec(await simulate("--seeds", "100", "--plant", "publication"))!;
  expect(await simulate("--from", seed!, "--seeds", "1", "--plant", "publication")).toContain(`Seed ${seed} failed`);
  expect(await simulate("--from", seed!, "--seeds", "1")).toContain('"passed":1');
});
