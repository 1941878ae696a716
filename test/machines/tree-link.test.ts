import { expect, test } from "vitest";
import { PATIENCE_MS, treeLinkMachine } from "../../machines/tree-link.ts";
import { drive } from "./support.ts";

const LONGEST_BACKOFF_MS = 3000;

function dialling() {
  const is = { needed: true };
  const link = drive(treeLinkMachine, {
    steps: ["dial"],
    actions: ["sendHello", "hangUp", "failCalls", "forget"],
    facts: { isNeeded: () => is.needed },
  });
  return { ...link, is };
}

test("a link that is lost is dialled again, and greets its new owner", async () => {
  const link = dialling();
  await link.finish("dial");
  link.send("lost");
  link.wait(LONGEST_BACKOFF_MS);
  await link.finish("dial");
  expect(link.calls).toEqual(["dial", "sendHello", "hangUp", "dial", "sendHello"]);
});

test("a dial that gets no answer is aborted, and its late success is ignored", async () => {
  const link = dialling();
  const [signal] = link.args.dial!;
  link.wait(15_000);
  await link.finish("dial");
  expect([signal.aborted, link.state()]).toEqual([true, "Down.Waiting"]);
});

test("calls fail when no owner has been found for too long, but a link that is still needed goes on trying", async () => {
  const link = dialling();
  link.wait(PATIENCE_MS);
  expect(link.calls).toContain("failCalls");
  await link.finish("dial");
  expect(link.state()).toBe("Up.Open");
});

test("a link that nobody needs closes five seconds after its last use", async () => {
  const link = dialling();
  await link.finish("dial");
  link.is.needed = false;
  link.wait(4999);
  link.send("used");
  link.wait(4999);
  expect(link.state()).toBe("Up.Open");
  link.wait(1);
  expect([link.state(), link.calls.slice(2)]).toEqual(["Closed", ["hangUp", "failCalls", "forget"]]);
});

test("a lost link that nobody needs is not dialled again", async () => {
  const link = dialling();
  await link.fail("dial");
  link.is.needed = false;
  link.wait(LONGEST_BACKOFF_MS);
  expect([link.state(), link.calls]).toEqual(["Closed", ["dial", "failCalls", "forget"]]);
});
