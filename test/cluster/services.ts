// The real engine and PostgreSQL, started once for the whole run.
import { execFile, spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { getEnginePath } from "@rivetkit/engine-cli";

const TOKEN = "test-token";
export const ENGINE_URL = `http://default:${TOKEN}@127.0.0.1:6420`;
export const databaseUrl = (name: string, port = 5432) => `postgres://heddle@127.0.0.1:${port}/${name}`;

const pathOf = (name: string) => join(process.env.CLUSTER_FOLDER!, name);

/** PostgreSQL refuses to run as root, so it gets a namespace in which this user has another number. */
const asOrdinaryUser = (program: string, ...args: string[]) =>
  promisify(execFile)("unshare", [
    "--map-user=1000",
    "--map-group=1000",
    join(process.env.CLUSTER_POSTGRES!, program),
    "--pgdata",
    pathOf("postgres"),
    ...args,
  ]);

export const postgres = {
  start: () =>
    asOrdinaryUser("pg_ctl", "start", "-l", pathOf("postgres.log"), "-o", "-h 127.0.0.1 -c unix_socket_directories="),
  /** With no checkpoint and no goodbye, as in a crash. */
  crash: () => asOrdinaryUser("pg_ctl", "stop", "-m", "immediate"),
};

export const addPool = (name: string) =>
  fetch(`http://127.0.0.1:6420/pools/${name}?namespace=default`, {
    method: "PUT",
    headers: { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" },
    body: "{}",
  }).then(
    ({ ok }) => ok,
    () => false,
  );

async function startEngine() {
  for (const name of ["log", "objects"]) mkdirSync(pathOf(name), { recursive: true });
  const config = {
    auth: { admin_token: TOKEN },
    storage: { log_directory: pathOf("log"), auto_provision_partitions: 1, balancing: { enabled: false } },
    object_storage: { primary: { file_system: { path: pathOf("objects") } } },
    telemetry: { enabled: false },
  };
  writeFileSync(pathOf("engine.json"), JSON.stringify(config));
  const log = openSync(pathOf("engine.log"), "w");
  const child = spawn(getEnginePath(), ["--config", pathOf("engine.json")], {
    stdio: ["ignore", log, log],
    env: { HOME: pathOf("") },
  });
  for (const deadline = Date.now() + 120_000; !(await addPool("default")); await sleep(100)) {
    if (child.exitCode !== null || Date.now() > deadline)
      throw new Error(`The engine did not start:\n${readFileSync(pathOf("engine.log"), "utf8").slice(-4000)}`);
  }
  writeFileSync(pathOf("engine.pid"), String(child.pid));
}

const crashEngine = () => void process.kill(Number(readFileSync(pathOf("engine.pid"), "utf8")), "SIGKILL");

export const engine = { start: startEngine, crash: crashEngine };

export async function setup() {
  if (Object.keys(networkInterfaces()).join() !== "lo") throw new Error("Start these tests with npm run test:cluster.");
  process.env.CLUSTER_FOLDER = mkdtempSync(join(tmpdir(), "heddle-cluster-"));
  await Promise.all([
    startEngine(),
    asOrdinaryUser("initdb", "-U", "heddle", "-A", "trust", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync").then(
      postgres.start,
    ),
  ]);
  return async () => {
    engine.crash();
    await postgres.crash();
    rmSync(pathOf(""), { recursive: true, force: true, maxRetries: 5 });
  };
}
