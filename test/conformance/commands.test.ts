// `command/exec` and its streaming methods.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processesIn } from "../support/processes.ts";
import { makeSite } from "../support/site.ts";
import { openScenario, refused, until } from "./scenario.ts";

const sh = (script: string) => ["sh", "-c", script];

const streamed = (client, id: string, name = "stdout") =>
  client
    .seen("command/exec/outputDelta")
    .filter(({ processId, stream }) => processId === id && stream === name)
    .map(({ deltaBase64 }) => atob(deltaBase64))
    .join("");

test("a program runs with no thread, in the sandbox, with a time limit and a cap on its output", async () => {
  const { client, site } = await openScenario({ top: 'sandbox_mode = "read-only"' });
  const exec = (script: string, params = {}) => client.call("command/exec", { command: sh(script), ...params });
  expect(await exec('pwd; echo "$ADDED/$HOME" >&2; cat; exit 4', { env: { ADDED: "yes", HOME: null } })).toEqual({
    exitCode: 4,
    stdout: `${site.cwd}\n`,
    stderr: "yes/\n",
  });
  await exec("touch refused");
  await exec("touch work/allowed outside", { cwd: site.root, sandboxPolicy: { type: "workspaceWrite" } });
  expect([readdirSync(site.cwd), existsSync(join(site.root, "outside"))]).toEqual([["allowed"], false]);
  expect((await exec("sleep 30", { timeoutMs: 100 })).exitCode).toBe(124);
  expect(await exec("seq 100; seq 100 >&2", { outputBytesCap: 4 })).toEqual({
    exitCode: 0,
    stdout: "1\n2\n",
    stderr: "1\n2\n",
  });
  expect((await exec("yes | head -c 1500000", { disableOutputCap: true })).stdout).toHaveLength(1_500_000);
  await refused(exec("yes", { disableOutputCap: true, disableTimeout: true }), /printed over/);
  await refused(exec("", { command: [] }), /empty/);
  await refused(exec("", { tty: true }), /processId/);
  await refused(exec("", { timeoutMs: 1, disableTimeout: true }), /cannot be combined/);
  await refused(exec("", { cwd: "absent" }), /does not exist/);
  expect(readdirSync(join(site.home, "tmp"))).toEqual([]);
});

test.each(["read-only", "danger-full-access"])(
  "under %s it streams both ways, and a terminal is resized and ended",
  async (mode) => {
    const { client } = await openScenario({ top: `sandbox_mode = "${mode}"` });
    const piped = client.call("command/exec", {
      command: sh("tr a-z A-Z"),
      processId: "pipe",
      streamStdin: true,
      streamStdoutStderr: true,
      disableTimeout: true,
    });
    await refused(client.call("command/exec", { command: ["true"], processId: "pipe" }), /duplicate/);
    await client.call("command/exec/write", { processId: "pipe", deltaBase64: btoa("hey\n"), closeStdin: true });
    expect([await piped, streamed(client, "pipe")]).toEqual([{ exitCode: 0, stdout: "", stderr: "" }, "HEY\n"]);

    const processId = "tty";
    const command = sh("stty size; read line; stty size; sleep 30");
    const terminal = client.call("command/exec", {
      command,
      processId,
      tty: true,
      size: { rows: 10, cols: 50 },
      disableTimeout: true,
    });
    await until(() => streamed(client, processId).includes("10 50"));
    await client.call("command/exec/resize", { processId, size: { rows: 20, cols: 60 } });
    await client.call("command/exec/write", { processId, deltaBase64: btoa("\n") });
    await until(() => streamed(client, processId).includes("20 60"));
    await client.call("command/exec/terminate", { processId });
    expect((await terminal).exitCode).toBe(137);
    await refused(client.call("command/exec/terminate", { processId }), /no active/);
  },
);

test("a program ends with its connection, while the server goes on", async () => {
  const site = await makeSite();
  const { server } = site.embed();
  let written = "";
  const connection = server.connect({ write: (lines) => (written += lines), drained: () => undefined });
  const send = (id: number, method: string, params: object) =>
    connection.receive(JSON.stringify({ id, method, params }));
  send(1, "initialize", { clientInfo: { name: "test", version: "1" } });
  await until(() => written);
  send(2, "command/exec", { command: ["sleep", "600"], disableTimeout: true });
  await until(() => processesIn(site.cwd).length > 0);
  server.disconnect(connection);
  await until(() => processesIn(site.cwd).length === 0 && readdirSync(join(site.home, "tmp")).length === 0);
  expect(server.isServing).toBe(true);
});
