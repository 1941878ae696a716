import { expect, test } from "vitest";
import { managerMachine } from "../../machines/manager.ts";
import { drive } from "./support.ts";

function serving() {
  const manager = drive(managerMachine, {
    steps: ["drain", "closeSessions", "release"],
    actions: ["unpublish", "reportBug"],
  });
  const offer = (isVacant: boolean) => {
    const answers: string[] = [];
    const publish = () => answers.push("published");
    manager.send("session.configured", {
      candidate: { isVacant: () => isVacant, publish, refuse: (why) => answers.push(why) },
    });
    return answers;
  };
  return { ...manager, offer };
}

test("a candidate is published if its id is vacant, and is a duplicate if not", () => {
  const { offer } = serving();
  expect([offer(true), offer(false)]).toEqual([["published"], ["duplicate"]]);
});

test("a shutdown still publishes the starts that it drains, and none after that", async () => {
  const manager = serving();
  manager.send("shutdown");
  expect(manager.offer(true)).toEqual(["published"]);
  await manager.finish("drain");
  expect(manager.offer(true)).toEqual(["shuttingDown"]);
});

test("neither a stuck request nor a stuck session holds up a shutdown", async () => {
  const manager = serving();
  manager.send("shutdown");
  manager.wait(9999);
  expect(manager.calls).toEqual(["drain"]);
  manager.wait(1);
  manager.wait(5000);
  await manager.finish("release");
  expect([manager.state(), manager.calls]).toEqual(["Stopped", ["drain", "closeSessions", "release"]]);
});

test("a step that fails is reported, and the shutdown goes on", async () => {
  const manager = serving();
  manager.send("shutdown");
  for (const step of ["drain", "closeSessions", "release"]) await manager.fail(step);
  expect([manager.state(), manager.calls.filter((call) => call === "reportBug").length]).toEqual(["Stopped", 3]);
});

test("a second shutdown starts nothing again", async () => {
  const manager = serving();
  manager.send("shutdown");
  await manager.finish("drain");
  manager.send("shutdown");
  expect(manager.calls).toEqual(["drain", "closeSessions"]);
});
