import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import type { McpHub } from "../../src/extensions/mcp/hub.ts";
import { isAlive, read, writeFiles } from "../tools/support.ts";
import { ignore, nodeProgram, openHub, serverOf } from "./harness.ts";

const fixture = () => nodeProgram(join(import.meta.dirname, "fixture-server.mjs"));
const starts = ({ cwd }) => read(cwd, "starts").trim().split("\n").map(Number);
const textOf = async (hub: McpHub, thread: string, tool: string, server = "my-server") =>
  ((await hub.call(thread, server, tool, {}, "call")).content[0] as any).text;
const pidOf = async (hub: McpHub, thread: string) => Number(await textOf(hub, thread, "pid"));
const until = (check: () => boolean) => vi.waitUntil(check, { timeout: 30_000 });

test("a thousand threads cause one listing, and a thread's own process lives from its first call to its release", async () => {
  const [hub, program] = [openHub(), fixture()];
  const server = serverOf(program, { disabledTools: ["exit"] });
  const offers = await Promise.all(Array.from({ length: 1000 }, (_, id) => hub.attach(`t${id}`, [server], ignore)));
  expect(offers[999].map(({ name }) => name)).toEqual(["pid", "env", "hang"]);
  expect(starts(program).map(isAlive)).toEqual([false]);
  await expect(textOf(hub, "t0", "exit")).rejects.toThrow("disabled");

  const [first, again, second] = await Promise.all([pidOf(hub, "t0"), pidOf(hub, "t0"), pidOf(hub, "t1")]);
  expect([again === first, second === first]).toEqual([true, false]);
  await hub.release("t0");
  expect([first, second].map(isAlive)).toEqual([false, true]);
  await hub.close();
  expect(isAlive(second)).toBe(false);
});

test("a shared server is one process, which ends with its last thread", async () => {
  const [hub, program] = [openHub(), fixture()];
  for (const thread of ["a", "b"]) await hub.attach(thread, [serverOf(program, { shared: true })], ignore);
  const pid = await pidOf(hub, "a");
  await hub.release("a");
  expect([await pidOf(hub, "b")]).toEqual(starts(program));
  await hub.release("b");
  expect(isAlive(pid)).toBe(false);
});

test("a broken server is reported without its secret, fails only when required, and is soon tried again", async () => {
  const hub = openHub();
  const program = { ...fixture(), env: { TOKEN: "not-a-real-token" } };
  writeFiles(program.cwd, { broken: "" });
  const statuses: object[] = [];
  expect(await hub.attach("a", [serverOf(program)], (status) => statuses.push(status))).toEqual([]);
  expect(statuses).toEqual([
    { name: "my-server", status: "starting", error: null },
    { name: "my-server", status: "failed", error: expect.stringContaining("code 3: cannot log in with [redacted]") },
  ]);
  const required = () => hub.attach("b", [serverOf(program, { required: true })], ignore);
  await expect(required()).rejects.toMatchObject({ code: "internal", message: expect.stringContaining("my-server") });
  await expect(pidOf(hub, "b")).rejects.toThrow("no MCP server");
  expect(starts(program)).toHaveLength(1);
  rmSync(join(program.cwd, "broken"));
  expect(await vi.waitFor(required, { timeout: 30_000 })).toHaveLength(4);
});

test("a missing command and a silent server each fail with the reason", async () => {
  const missing = serverOf({ ...fixture(), command: "no-such-program" });
  const silent = serverOf(nodeProgram("-e", "setInterval(() => {}, 1000)"), { name: "silent", startupTimeoutMs: 100 });
  const rows = await openHub().status([missing, silent]);
  expect(rows.map(({ toolsError }) => toolsError)).toEqual([
    expect.stringContaining("no-such-program"),
    expect.stringContaining("startup_timeout_sec"),
  ]);
});

test("a reload keeps an unchanged server's process, announces only new servers and ends dropped ones", async () => {
  const hub = openHub();
  const [kept, added] = [serverOf(fixture()), serverOf(fixture(), { name: "added" })];
  await hub.attach("a", [kept], ignore);
  const pid = await pidOf(hub, "a");
  hub.invalidate();
  const statuses: string[] = [];
  expect(await hub.attach("a", [kept, added], ({ name, status }) => statuses.push(`${name} ${status}`))).toHaveLength(
    8,
  );
  expect([statuses, await pidOf(hub, "a")]).toEqual([["added starting", "added ready"], pid]);
  await hub.attach("a", [added], ignore);
  await until(() => !isAlive(pid));
});

test("when a reload overtakes a start, both give the newer tools", async () => {
  const hub = openHub();
  const [start, reload] = await Promise.all([
    hub.attach("a", [serverOf(fixture())], ignore),
    hub.attach("a", [serverOf(fixture(), { name: "newer", enabledTools: ["pid"] })], ignore),
  ]);
  expect(start).toMatchObject([{ server: "newer", name: "pid" }]);
  expect(reload).toEqual(start);
});

test("a server that dies fails its call and is restarted for the next", async () => {
  const hub = openHub();
  await hub.attach("a", [serverOf(fixture())], ignore);
  await expect(textOf(hub, "a", "exit")).rejects.toThrow("exited with code 1");
  expect(isAlive(await pidOf(hub, "a"))).toBe(true);
});

test("a cancelled call is cancelled at the server, a slow one times out, and a busy server is still ended", async () => {
  const [hub, program] = [openHub(), fixture()];
  await hub.attach("a", [serverOf(program)], ignore);
  const hanging = textOf(hub, "a", "hang");
  await until(() => existsSync(join(program.cwd, "hanging")));
  hub.cancel("a", "call");
  await expect(hanging).rejects.toThrow("cancelled");
  await until(() => existsSync(join(program.cwd, "cancelled")));
  await hub.attach("a", [serverOf(program, { toolTimeoutMs: 50 })], ignore);
  await expect(textOf(hub, "a", "hang")).rejects.toThrow("tool_timeout_sec");
  await hub.release("a");
  expect(starts(program).map(isAlive)).toEqual([false, false]);
});

test("a server sees only the basic variables and those that its config names", async () => {
  vi.stubEnv("OPENAI_API_KEY", "not-a-real-key").stubEnv("PASSED", "yes");
  onTestFinished(() => void vi.unstubAllEnvs());
  const hub = openHub();
  await hub.attach("a", [serverOf({ ...fixture(), env: { SET: "1" }, envVars: ["PASSED"] })], ignore);
  const env = JSON.parse(await textOf(hub, "a", "env"));
  expect(env).toMatchObject({ SET: "1", PASSED: "yes", PATH: process.env.PATH });
  expect(env).not.toHaveProperty("OPENAI_API_KEY");
});
