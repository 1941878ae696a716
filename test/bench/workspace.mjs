// Time and disk for a new workspace up to its first passing command, beside `git worktree add` and an offline `npm ci`.
// Usage: node test/bench/workspace.mjs [SCALE]. The checkout has 1,000 sources and 20,000 installed files times SCALE,
// and 400 MB of dependencies at any scale.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { call, say, startModel } from "../../src/testing/index.ts";
import { ProcessClient } from "../support/client.ts";

const scale = Number(process.argv[2] ?? 1);
const [PACKAGES, FILES_EACH, SOURCES, BYTES] = [100, 200 * scale, 1000 * scale, 400e6];
const ROUNDS = 3;
const TEST = "node test.js";

mkdirSync(join(homedir(), ".cache"), { recursive: true });
const root = realpathSync(mkdtempSync(join(homedir(), ".cache", "heddle-bench-")));
const [home, cwd] = [join(root, "home"), join(root, "work")];
const env = { PATH: process.env.PATH, HOME: root, SHELL: "/bin/bash", HEDDLE_HOME: home };
const sh = (script, folder = cwd) => execFileSync("sh", ["-ec", script], { cwd: folder, env, encoding: "utf8" });
const megabytes = (paths) => Number(sh(`du -skc ${paths} | tail -1`).split("\t")[0]) / 1024;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/** Text that compresses about as well as code does. */
const code = (bytes) => `// ${randomBytes(bytes / 8).toString("hex")}\n`.repeat(4);

function makeCheckout() {
  const dependencies = {};
  for (let index = 0; index < PACKAGES; index++) {
    const [name, folder] = [`dep${index}`, join(root, "package")];
    put(join(folder, "package.json"), JSON.stringify({ name, version: "1.0.0", main: "0/0.js" }));
    for (let file = 0; file < FILES_EACH; file++)
      put(join(folder, `${Math.floor(file / 20)}/${file}.js`), code(BYTES / PACKAGES / FILES_EACH));
    sh(`tar -c package | gzip -1 > ${name}.tgz`, root);
    dependencies[name] = `file:${root}/${name}.tgz`;
  }
  for (let file = 0; file < SOURCES; file++) put(join(cwd, `src/${Math.floor(file / 20)}/${file}.js`), code(4000));
  put(join(cwd, "package.json"), JSON.stringify({ private: true, dependencies }));
  put(join(cwd, "test.js"), 'require("dep0"); require("dep99"); require("./src/0/0.js"); console.log("passed");');
  put(join(cwd, ".gitignore"), "node_modules\n");
  put(join(root, ".npmrc"), "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n");
  sh(
    "npm install; git init -q; git add -A; git -c user.name=b -c user.email=b@b -c gc.auto=0 commit -qm first; git repack -adq; sync",
  );
}

function measureGit(round) {
  const folder = join(root, `plain${round}`);
  const startMs = performance.now();
  sh(`git worktree add -q --detach ${folder}; cd ${folder}; npm ci; ${TEST}`);
  return { ms: performance.now() - startMs, mb: megabytes(folder) };
}

async function measureHeddle(client, parent, round) {
  const startMs = performance.now();
  const spawn = { task_name: `a${round}`, message: "test", fork_turns: "none", workspace: "worktree" };
  const { threadId } = await client.call("heddle/agent/spawn", { threadId: parent, ...spawn });
  const isCommand = (event) => event.threadId === threadId && event.item.type === "commandExecution";
  const { item } = await client.waitFor("item/completed", isCommand);
  const ms = performance.now() - startMs;
  if (!item.aggregatedOutput.includes("passed")) throw new Error(item.aggregatedOutput);
  await client.waitFor("turn/completed", (event) => event.threadId === threadId);
  return { ms, mb: megabytes(`${home}/worktrees/${threadId} ${home}/workspaces/${threadId}`) };
}

const model = await startModel(({ input }) => [
  input.some(({ type }) => type === "function_call") ? say("done") : call("exec_command", { cmd: TEST }),
]);
try {
  makeCheckout();
  put(
    join(home, "config.toml"),
    `model = "m"\nmodel_provider = "m"\n[model_providers.m]\nname = "m"\nbase_url = "${model.url}"`,
  );
  const client = new ProcessClient({ cwd, env });
  await client.initialize();
  const parent = await client.start({ sandbox: "workspace-write", approvalPolicy: "never" });
  const rounds = { heddle: [], git: [] };
  for (let round = 0; round < ROUNDS; round++) {
    rounds.heddle.push(await measureHeddle(client, parent, round));
    if (round === 0 || scale === 1) rounds.git.push(measureGit(round));
    sh("sync");
  }
  await client.stop();
  for (const [name, all] of Object.entries(rounds)) {
    const times = all.map(({ ms }) => Math.round(ms));
    console.log(`${name}: ${median(times)} ms (${times.join(", ")}), ${median(all.map(({ mb }) => mb)).toFixed(1)} MB`);
  }
} finally {
  await model.close();
  rmSync(root, { recursive: true, force: true });
}
