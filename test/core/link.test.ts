import { MessageChannel } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { invalidParams, shuttingDown } from "../../src/protocol/errors.ts";
import { Link } from "../../workers/link.ts";

const nested = (depth: number) => JSON.parse(`${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`);

function openLink() {
  const { port1: port, port2 } = new MessageChannel();
  const heard: number[] = [];
  const api = {
    note: (value: number) => heard.push(value),
    all: () => heard,
    echo: (value: unknown) => value,
    nested,
    refuse: () => Promise.reject(invalidParams("no")),
    never: () => new Promise(() => {}),
  };
  new Link(port2, api);
  const link = new Link<typeof api>(port, {});
  onTestFinished(() => link.close(shuttingDown()));
  return { link, port };
}

test("a burst of casts arrives in order, and before a later call", async () => {
  const { link } = openLink();
  const sent = Array.from({ length: 1000 }, (_, index) => index);
  for (const value of sent) link.cast("note", value);
  expect(await link.call("all")).toEqual(sent);
});

test("a call whose arguments or result cannot cross fails alone, and the rest of its batch is served", async () => {
  const { link } = openLink();
  const outcomes = await Promise.allSettled([
    link.call("echo", 1),
    link.call("echo", nested(5000)),
    link.call("nested", 5000),
    link.call("echo", { method() {} }),
    link.call("refuse"),
    link.call("echo", 2),
  ]);
  expect(outcomes).toMatchObject([
    { value: 1 },
    { reason: { code: "limit_reached" } },
    { reason: { code: "limit_reached" } },
    { reason: { message: expect.stringContaining("function") } },
    { reason: { code: "invalid_params", message: "no" } },
    { value: 2 },
  ]);
});

test("a message that still cannot be read fails the calls that wait, rather than leave them hanging", async () => {
  const { link, port } = openLink();
  const waiting = link.call("never");
  port.emit("messageerror", new RangeError("Maximum call stack size exceeded"));
  await expect(waiting).rejects.toThrow("A message between threads was lost: Maximum call stack");
  expect(link.closed).toBe(true);
});
