import { expect, test } from "vitest";
import { connectionMachine } from "../../machines/connection.ts";
import { drive } from "./support.ts";

const opened = () => drive(connectionMachine, { actions: ["join", "leave"] });

test("a client joins at its first greeting, which a second does not replace, and leaves when it closes", () => {
  const connection = opened();
  connection.send("initialize", { greeting: { name: "first" } });
  connection.send("initialize", { greeting: { name: "second" } });
  expect(connection.actor.getSnapshot().context.greeting).toEqual({ name: "first" });
  connection.send("close");
  expect(connection.calls).toEqual(["join", "leave"]);
});

test("a client that closes before its greeting never joins", () => {
  const connection = opened();
  connection.send("close");
  expect([connection.state(), connection.calls]).toEqual(["Closed", []]);
});
