import { expect, test } from "vitest";
import { hostMachine } from "../../machines/host.ts";
import { drive } from "./support.ts";

const BEAT_MS = 1000;

function booting() {
  const workers: { report(event): void; ended: boolean }[] = [];
  const run = (report) => {
    const worker = { report, ended: false };
    workers.push(worker);
    return () => Object.assign(worker, { ended: true });
  };
  const host = drive(hostMachine, {
    actions: ["ping", "lose"],
    facts: { run },
    input: (effects) => ({ effects, unresponsiveMs: 5 * BEAT_MS }),
  });
  const beats = (count: number) => Array.from({ length: count }, () => host.wait(BEAT_MS));
  return { ...host, workers, beats };
}

test("a worker that exits loses its sessions, and is replaced at once", () => {
  const host = booting();
  host.send("heard");
  host.workers[0]!.report({ type: "exited", reason: "died" });
  expect([host.state(), host.args.lose]).toEqual(["Up.Booting", ["died"]]);
  expect(host.workers.map(({ ended }) => ended)).toEqual([true, false]);
});

test("a worker is ended after five missed beats, and one answer starts the count again", () => {
  const host = booting();
  host.send("heard");
  host.beats(5);
  host.send("heard");
  host.beats(5);
  expect(host.args.lose).toBeUndefined();
  host.beats(1);
  expect([host.args.lose, host.workers[0]!.ended]).toEqual([["stopped answering"], true]);
});

test("a stall of the whole machine counts as one beat", () => {
  const host = booting();
  host.send("heard");
  host.wait(100 * BEAT_MS);
  expect([host.state(), host.workers.length]).toEqual(["Up.Serving", 1]);
});

test("a worker that keeps failing to boot is retried ever more slowly", () => {
  const host = booting();
  for (const backoffMs of [50, 100, 200]) {
    host.send("exited", { reason: "died" });
    host.wait(backoffMs - 1);
    expect(host.state()).toBe("Restarting");
    host.wait(1);
    expect(host.state()).toBe("Up.Booting");
  }
});

test("a host that is stopped ends its worker and starts no other", () => {
  const host = booting();
  host.send("stop");
  host.wait(100_000);
  expect([host.args.lose, host.workers.map(({ ended }) => ended)]).toEqual([["was stopped"], [true]]);
});
