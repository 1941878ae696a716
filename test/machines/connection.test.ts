import { expect, test } from "vitest";
import { connectionMachine } from "../../machines/connection.ts";
import { drive } from "./support.ts";

const opened = () => drive(connectionMachine, { actions: ["join", "leave"] });

test("a client joins at its first initialize, which a second does not replace, and leaves when it closes", () => {
  const connection = opened();
  connection.send("initialize", { info: { name: "first" } });
  connection.send("initialize", { info: { name: "second" } });
  expect(connection.actor.getSnapshot().context.info).toEqual({ name: "first" });
  connection.send("close");
  expect(connection.calls).toEqual(["join", "leave"]);
});

test("a client that closes before it initializes never joins", () => {
  const connection = opened();
  connection.send("close");
  expect([connection.state(), connection.calls]).toEqual(["Closed", []]);
});
