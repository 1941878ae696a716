import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { pause } from "../../src/testing/index.ts";
import { bearer, dial, spawnListening } from "../sockets/support.ts";
import { agentSite, collab, reachStates, spawn } from "../support/agents.ts";
import { forever, makeSite } from "../support/site.ts";
import { exec, heddle } from "./support.ts";

test("threads lists every source and page, newest first, one inert line each", async () => {
  const site = await makeSite();
  expect(await heddle(site, ["threads"])).toMatchObject({ code: 0, stdout: "", stderr: "No threads.\n" });
  const client = await site.launch();
  await Promise.all(Array.from({ length: 104 }, async () => client.turn(await client.start())));
  await exec(site, ["two\nlines \x1b[2J"]);

  const { stdout, stderr } = await heddle(site, ["threads", "-n", "2"]);
  expect(stdout).toMatch(/^ID +UPDATED .*\n\S+ +\d+s ago +notLoaded +exec +scripted +two lines ␛\[2J\n.* go\n$/);
  expect(stderr).toContain("--limit all");
  expect((await heddle(site, ["threads", "--json", "--limit", "all"])).json()).toHaveLength(105);
  expect((await heddle(site, ["threads", "--json", "--search", "lines"])).json()).toMatchObject([{ source: "exec" }]);
  expect((await heddle(site, ["threads", "--limit", "0"])).code).toBe(1);
});

test("tree shows live states with --remote, and the stored tree without", async () => {
  const wait = () => collab("wait_agent");
  const site = await agentSite({
    "/root": [spawn("a"), spawn("b"), wait()],
    "/root/a": [spawn("deep"), wait()],
    "/root/a/deep": [pause(forever)],
    "/root/b": [pause(forever)],
  });
  const { url } = await spawnListening(site, "ws://127.0.0.1:0");
  const token = readFileSync(join(site.home, "ws-token"), "utf8").trim();
  const client = await dial(url, { headers: bearer(token) });
  const id = await client.start();
  await client.begin(id);
  const [waiting, sampling] = ["AwaitingAgents", "Sampling"];
  await reachStates(client, id, {
    "/root": waiting,
    "/root/a": waiting,
    "/root/a/deep": sampling,
    "/root/b": sampling,
  });

  const { stdout } = await heddle(site, ["tree", id, "--remote", url]);
  expect(stdout).toMatch(
    /\n\/root +AwaitingAgents.*\n├─ a +AwaitingAgents.*\n│ {2}└─ deep +Sampling.*\n└─ b +Sampling/,
  );
  const elsewhere = { env: { HEDDLE_HOME: site.cwd, TOKEN: token } };
  const listed = await heddle(site, ["threads", "--json", "--remote", url, "--remote-auth-token-env=TOKEN"], elsewhere);
  expect(listed.json()).toMatchObject([{ id, status: { type: "active" } }]);
  expect((await heddle(site, ["threads", "--remote", url], elsewhere)).stderr).toContain("token is missing or wrong");
  expect((await heddle(site, ["tree", id, "--json"])).json().map(({ state }) => state)).toEqual(
    Array(4).fill("NotLoaded"),
  );
  expect(await heddle(site, ["tree", "nonesuch"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("invalid"),
  });
});

test("doctor passes a sound set-up without showing the key or calling the model", async () => {
  const site = await makeSite({ provider: 'env_key = "MODEL_KEY"' });
  const { code, stdout } = await heddle(site, ["doctor"], { env: { MODEL_KEY: "sesame" } });
  expect(stdout).toMatch(
    /^ok +config .*\nok +key +MODEL_KEY is set.*\nok +sandbox .*\n +reads: .*\/usr.*\n +writes: .*\n +denied: .*\n +network: only a loopback.*\n +unix sockets: .*\n +limits: .*\nok +store .*\n.*--live.*\n$/,
  );
  expect([code, stdout.includes("sesame"), site.model.requests]).toEqual([0, false, []]);
});

test("doctor names each problem with its remedy", async () => {
  const site = await makeSite({ provider: 'env_key = "MODEL_KEY"' });
  writeFileSync(join(site.home, "heddle.db"), "not a database, and long enough to have a header");
  const { code, stdout } = await heddle(site, ["doctor"], { env: { HEDDLE_BWRAP: join(site.root, "missing") } });
  expect(code).toBe(1);
  expect(stdout).toMatch(/FAIL +key +MODEL_KEY is not set\. Set it/);
  expect(stdout).toMatch(/FAIL +sandbox .*(bubblewrap|missing)/);
  expect(stdout).toMatch(/FAIL +store .*corrupt.*move it aside/);

  appendFileSync(join(site.home, "config.toml"), "broken = [\n=");
  expect((await heddle(site, ["doctor"])).stdout).toMatch(/FAIL +config .*config\.toml:\d+/);
});
