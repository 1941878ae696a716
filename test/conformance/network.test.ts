// The network proxy. Loopback addresses stand in for hosts, and every server is the test's own.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { agentSite, endOf, outputsOf, shell, spawnFrom } from "../support/agents.ts";
import { writeFiles } from "../tools/support.ts";
import { openScenario } from "./scenario.ts";
import { escalated, perform } from "./scripts.ts";

const [ALLOWED, DENIED, UNLISTED] = ["127.0.0.1", "127.0.0.2", "127.0.0.3"];
const DOMAINS = `{ "${ALLOWED}" = "allow", "${DENIED}" = "deny" }`;
const NEVER = { approvalPolicy: "never" };
const ASK = "item/commandExecution/requestApproval";

async function startWeb(host: string) {
  const hits: string[] = [];
  const server = createServer((req, res) => {
    hits.push(`${req.method} ${req.headers.host?.split(":")[0]} ${req.headers["proxy-authorization"] ?? ""}`.trim());
    res.end("PONG\n");
  });
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address() as any;
  return { hits, port, url: `http://${host}:${port}/` };
}

const profile = (keys = "", domains = DOMAINS) => ({
  top: 'default_permissions = "net"',
  tables: `[permissions.net]\nextends = ":workspace"\n[permissions.net.network]\nenabled = true\ndomains = ${domains}\n${keys}`,
});
const LOCAL_BINDING = profile("allow_local_binding = true");
const curlLine = ({ url }, flags = "") => `curl -sS -m 25 --noproxy '' ${flags} ${url}`;
const run = (cmd: string) => shell(cmd, { yield_time_ms: 30_000 });
const curl = (web, flags = "") => run(curlLine(web, flags));
const ponged = (outputs: string[]) => outputs.map((output) => output.includes("PONG"));
const TUNNEL = '--proxytunnel --proxy "$HTTPS_PROXY"';
const SOCKS = '--proxy "$ALL_PROXY"';

test("an allowed host is reached by HTTP, CONNECT and SOCKS, and not directly", async () => {
  const [{ client, model }, web] = await Promise.all([openScenario(profile()), startWeb(ALLOWED)]);
  const steps = [
    curl(web, "-H 'Host: other.invalid'"),
    curl(web, TUNNEL),
    curl(web, SOCKS),
    curl(web, "--noproxy '*'"),
  ];
  expect(ponged(await perform(client, model, await client.start(NEVER), ...steps))).toEqual([true, true, true, false]);
  expect(web.hits).toEqual(Array(3).fill(`GET ${ALLOWED}`));
});

test.each([
  [DENIED, "", /denies it/],
  [DENIED, SOCKS, /denies it/],
  [UNLISTED, TUNNEL, /not on the sandbox's domain list/],
])("%s (%s) ends the command, and the model is told why", async (host, flags, cause) => {
  const [{ client, model, site }, web] = await Promise.all([openScenario(LOCAL_BINDING), startWeb(host)]);
  const [output] = await perform(
    client,
    model,
    await client.start(NEVER),
    run(`${curlLine(web, flags)}; sleep 20; touch went-on`),
  );
  expect(output).toMatch(new RegExp(`code -1[\\s\\S]*access to ${host}`));
  expect(output).toMatch(cause);
  expect([web.hits, existsSync(join(site.cwd, "went-on")), client.seen(ASK)]).toEqual([[], false, []]);
});

test("limited mode passes GET, and no POST or tunnel; command/exec sees each refusal as a 403", async () => {
  const [{ client }, web] = await Promise.all([openScenario(profile('mode = "limited"')), startWeb(ALLOWED)]);
  const lines = [
    curlLine(web),
    curlLine(web, "-d x -w ' %{http_code} '"),
    curlLine(web, `${TUNNEL} -w '%{http_connect}'`),
  ];
  const { stdout } = await client.call("command/exec", { command: ["sh", "-c", lines.join("; ")], timeoutMs: 40_000 });
  expect(stdout).toBe(`PONG\n{"host":"${ALLOWED}","port":${web.port},"reason":"method_not_allowed"} 403 403`);
  expect(web.hits).toHaveLength(1);
});

test("an unlisted host is asked about: accept covers one request, and acceptForSession the thread", async () => {
  const [{ client, model }, web] = await Promise.all([openScenario(LOCAL_BINDING), startWeb(UNLISTED)]);
  const decisions = ["decline", "accept", "acceptForSession", "decline"];
  client.onRequest = () => ({ decision: decisions.shift() });
  const visit = async (times: number) =>
    ponged(
      await perform(
        client,
        model,
        await client.start({ approvalPolicy: "on-request" }),
        ...Array.from({ length: times }, () => curl(web)),
      ),
    );
  expect([await visit(4), await visit(1)]).toEqual([[false, true, true, true], [false]]);
  expect(client.seen(ASK).map((asked) => asked.networkApprovalContext)).toEqual(
    Array(4).fill({ host: UNLISTED, protocol: "http" }),
  );
});

test("an amendment that allows a host is consent for the thread, and an answer may take longer than the yield", async () => {
  const [{ client, model }, web] = await Promise.all([openScenario(LOCAL_BINDING), startWeb(UNLISTED)]);
  const amendment = { network_policy_amendment: { host: UNLISTED, action: "allow" } };
  client.onRequest = () => sleep(4500, { decision: { applyNetworkPolicyAmendment: amendment } });
  const threadId = await client.start({ approvalPolicy: "on-request" });
  const outputs = await perform(
    client,
    model,
    threadId,
    run("true"),
    shell(curlLine(web), { yield_time_ms: 4000 }),
    curl(web),
  );
  expect([ponged(outputs), client.seen(ASK).length]).toEqual([[false, true, true], 1]);
});

test("a list grants nothing while the network is off, and does not bind an approved escalation", async () => {
  const [{ client, model }, allowed, denied] = await Promise.all([
    openScenario(profile()),
    startWeb(ALLOWED),
    startWeb(DENIED),
  ]);
  const offline = await client.start({ ...NEVER, config: { "permissions.net.network.enabled": false } });
  expect(ponged(await perform(client, model, offline, curl(allowed)))).toEqual([false]);
  client.onRequest = () => ({ decision: "accept" });
  expect(
    ponged(
      await perform(client, model, await client.start({ approvalPolicy: "on-request" }), escalated(curlLine(denied))),
    ),
  ).toEqual([true]);
});

test("features.network_proxy binds a plain mode, whose own servers still answer", async () => {
  const tables =
    '[features.network_proxy]\ndomains = { "allowed.invalid" = "allow" }\n[sandbox_workspace_write]\nnetwork_access = true';
  const [{ client, model }, web] = await Promise.all([
    openScenario({ top: 'sandbox_mode = "workspace-write"', tables }),
    startWeb(ALLOWED),
  ]);
  const server =
    'require("http").createServer((_, res) => res.end("OWN")).listen(8123, "127.0.0.1", () => console.log("up"))';
  const steps = [
    run(`(${process.execPath} -e '${server}' &) | head -n 1`),
    run("curl -sS http://127.0.0.1:8123/"),
    curl(web),
  ];
  const [, own, hosts] = await perform(client, model, await client.start(NEVER), ...steps);
  expect([own, hosts, web.hits]).toEqual([
    expect.stringContaining("OWN"),
    expect.stringContaining("local address"),
    [],
  ]);
});

test("a child's list narrows its parent's, and never widens it", async () => {
  const [first, second, denied] = await Promise.all([ALLOWED, UNLISTED, DENIED].map(startWeb));
  const site = await agentSite(
    { "/root/a": [curl(first), curl(second), curl(denied)], "/root/b": [curl(first)] },
    profile("", `{ "${ALLOWED}" = "allow", "${UNLISTED}" = "allow" }`),
  );
  const client = await site.launch();
  const root = await client.start(NEVER);
  await endOf(client, await spawnFrom(client, root, "a", { restrict: { network: [ALLOWED, DENIED] } }));
  await endOf(client, await spawnFrom(client, root, "b", { restrict: { network: false } }));
  expect(["/root/a", "/root/b"].map((path) => ponged(outputsOf(site.asked(path).at(-1))))).toEqual([
    [true, false, false],
    [false],
  ]);
});

test("git clones through the proxy, though it sends its password only when asked", async () => {
  const { client, model, site } = await openScenario(profile());
  const origin = join(site.root, "origin");
  writeFiles(origin, { a: "CLONED" });
  execFileSync(
    "sh",
    ["-c", "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm a && git update-server-info"],
    { cwd: origin },
  );
  const server = createServer((req, res) => {
    const path = join(origin, ".git", req.url!.split("?")[0]!);
    existsSync(path) ? res.end(readFileSync(path)) : res.writeHead(404).end();
  });
  await once(server.listen(0, ALLOWED), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const clone = (host: string) =>
    run(`git clone -q http://${host}:${(server.address() as any).port}/ ${host} && cat ${host}/a`);
  const outputs = await perform(client, model, await client.start(NEVER), clone(ALLOWED), clone(DENIED));
  expect(outputs.join()).toMatch(/CLONED[\s\S]*denies it/);
});
