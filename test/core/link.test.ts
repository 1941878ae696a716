import { MessageChannel } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { shuttingDown } from "../../src/protocol/errors.ts";
import { Link } from "../../workers/link.ts";

test.each([0, 1, 3])("a burst of casts arrives in order while %i calls of the other side are open", async (open) => {
  const { port1, port2 } = new MessageChannel();
  const heard: number[] = [];
  let arrived = () => {};
  const here = new Link<{ note(value: number): void; all(): number[] }>(port1, { greet: () => arrived() });
  const there = new Link<{ greet(): void }>(port2, { note: (value: number) => heard.push(value), all: () => heard });
  onTestFinished(() => here.close(shuttingDown()));
  for (let count = 0; count < open; count++) {
    there.cast("greet");
    await new Promise<void>((resolve) => {
      arrived = resolve;
    });
  }

  const sent = Array.from({ length: 1000 }, (_, index) => index);
  for (const value of sent) here.cast("note", value);
  expect(await here.call("all")).toEqual(sent);
});
