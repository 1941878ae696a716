// Times one turn through each way in, with a short history and a long one. Run it after a build.
import { execFile, fork, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { agent, connect, openHeddle } from "heddle";
import { startModel } from "heddle/testing";

const HEDDLE = resolve("dist/heddle.cjs");
const WIRE_APIS = ["responses", "chat", "anthropic"];
/** 1 MB in all. */
const LONG = { turns: 500, prompt: "word ".repeat(400) };
const SAMPLES = 51;
const EXEC_SAMPLES = 11;

async function medianMs(samples, work) {
  const times = [];
  while (times.length < samples) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return Number(times.sort((a, b) => a - b)[samples >> 1].toFixed(1));
}

async function timeFollowUps(heddle, modelProvider) {
  const threadOf = async (turns) => {
    const run = heddle.start(agent({ instructions: "Answer.", modelProvider }), "Hello.");
    await run.result();
    for (let turn = 0; turn < turns; turn++) await run.followUp(LONG.prompt).result();
    return run;
  };
  const time = (run) => medianMs(SAMPLES, () => run.followUp("Go on.").result());
  // The long thread comes first, and so warms the code up.
  const thread = await threadOf(LONG.turns);
  const long = await time(thread);
  return { threadId: (await thread.thread()).id, row: { short: await time(await threadOf(0)), long } };
}

async function timeExec(env, threadId) {
  const time = (...args) =>
    medianMs(EXEC_SAMPLES, () => {
      const argv = [HEDDLE, "exec", "--json", "--skip-git-repo-check", ...args];
      const running = promisify(execFile)(process.execPath, argv, { env, cwd: env.HEDDLE_HOME });
      running.child.stdin.end("Go on.");
      return running;
    });
  return { short: await time(), long: await time("resume", threadId) };
}

async function timeAll(home, url) {
  const providers = WIRE_APIS.map((api) => `[model_providers.my_${api}]\nbase_url = "${url}"\nwire_api = "${api}"\n`);
  writeFileSync(join(home, "config.toml"), `model = "m"\nmodel_provider = "my_responses"\n${providers.join("")}`);
  const rows = {};
  const local = await openHeddle({ home, cwd: home });
  for (const api of WIRE_APIS) rows[`openHeddle, ${api}`] = (await timeFollowUps(local, `my_${api}`)).row;
  await local.close();

  const env = { ...process.env, HEDDLE_HOME: home };
  const server = spawn(process.execPath, [HEDDLE, "app-server", "--listen", "ws://127.0.0.1:0"], { env, cwd: home });
  const [line] = await once(createInterface({ input: server.stderr }), "line");
  const { threadId, row } = await connect(line.split(" ").at(-1), { home })
    .then((remote) => timeFollowUps(remote))
    .finally(() => server.kill());
  await once(server, "close");
  return { ...rows, "WebSocket, responses": row, "exec, responses": await timeExec(env, threadId) };
}

// The model has a process of its own, so that its work does not hold up the client's.
if (process.send) {
  process.on("disconnect", () => process.exit());
  process.send((await startModel(undefined, { record: false })).url);
} else {
  const home = mkdtempSync(join(tmpdir(), "heddle-"));
  const model = fork(import.meta.filename);
  try {
    console.table(await timeAll(home, (await once(model, "message"))[0]));
  } finally {
    model.disconnect();
    rmSync(home, { recursive: true, force: true });
  }
}
