// Tries a sandbox for real, for `heddle doctor` and the demo.
import { messageOf } from "../../../protocol/errors.ts";
import type { ThreadConfig } from "../../../protocol/runtime.ts";
import { domainListsOf } from "../../../protocol/sandbox-rules.ts";
import { runToEnd } from "../../run-to-end.ts";
import { LocalExecutor } from "../local-executor.ts";
import { Launcher } from "../process/launcher.ts";
import { readAllPolicy } from "./build-policy.ts";
import { isConfined } from "./layout.ts";
import { limitsOf } from "./limits.ts";
import { confine } from "./sandbox.ts";

const LIMITS = { timeoutMs: 60_000, maxOutputBytes: 4096 };
/** Prints 1 if the sandbox lets a command make a unix socket. */
const SOCKET_PROBE = "perl -e 'print socket(my $socket, 1, 1, 0) ? 1 : 0'";

/** Runs a command in a sandbox. Returns the problem and its remedy, or null if there is none. */
export async function checkSandbox(): Promise<string | null> {
  const launcher = new Launcher();
  try {
    const limits = { maxProcesses: 64, maxMemoryMb: 256 };
    const terms = { owner: "check", ownNetwork: true, unixSockets: "own", limits } as const;
    const spec = confine(readAllPolicy("/nonexistent"), terms, {
      command: "/bin/sh",
      args: ["-c", ":"],
      cwd: "/",
      env: {},
    });
    const { code, error, stderr } = await runToEnd((listeners) => launcher.spawn(spec, listeners), LIMITS);
    return code === 0
      ? null
      : (error ?? `The sandbox did not start: ${stderr.toString().trim() || `exit code ${code}`}`);
  } catch (error) {
    return messageOf(error);
  } finally {
    await launcher.close();
  }
}

function describeNetwork(config: ThreadConfig): string {
  const lists = domainListsOf(config)?.map(
    ({ allow, deny, limited }) =>
      `${allow.join(" ") || "no host"}${deny.length > 0 ? `, but not ${deny.join(" ")}` : ""}${limited ? ", only to read over plain HTTP" : ""}`,
  );
  return lists ? `through a proxy, ${lists.join("; ")}` : "all that you can reach";
}

function describeSockets({ settings }: ThreadConfig, works: boolean): string {
  if (settings.sandboxRules?.allUnixSockets) return "all that it can see, the host's too";
  if (process.platform === "darwin") return "those in its own temporary folder";
  return works
    ? "its own, and none of the host's"
    : "none: this kernel cannot tell its own from the host's, which takes Landlock 9";
}

/** What a command of a thread with this config can read, write and reach, a line for each. */
export async function describeSandbox(home: string, config: ThreadConfig): Promise<string> {
  const { sandbox, sandboxRules } = config.settings;
  if (!isConfined(config.settings))
    return "this config runs commands with no sandbox: they read, write and reach all that you can";
  const launcher = new Launcher();
  const executor = new LocalExecutor(launcher, home, { agent: null, sessionId: "doctor" });
  try {
    const environment = executor.environment(config);
    const program = { script: SOCKET_PROBE, shell: "/bin/sh", login: false };
    const probe = await runToEnd((listeners) => environment.start({ program, cwd: "/" }, listeners), LIMITS);
    const policy = await executor.policy(config, true);
    const paths = (wanted: string): string[] =>
      policy.rules
        .filter(
          ({ path, access }) =>
            access === wanted && !policy.isInOwnTmp(path) && !path.startsWith(`${executor.scratch}/`),
        )
        .map(({ path }) => path)
        .sort();
    const { maxProcesses, maxMemoryMb } = limitsOf(config.runtime.sandbox, sandboxRules);
    const isLinux = process.platform === "linux";
    const offline = isLinux ? "only a loopback of its own" : "none, since macOS cannot give it a loopback of its own";
    return [
      `reads: ${paths("read").join(" ")}`,
      `writes: ${[...paths("write"), "(its own temporary folder and caches)"].join(" ")}`,
      `denied: credentials, ${[home, ...(sandboxRules?.paths ?? []).filter(({ access }) => access === "denied").map(({ path, glob }) => (glob ? `${path}/${glob}` : path))].join(" ")}`,
      `network: ${"networkAccess" in sandbox && sandbox.networkAccess ? describeNetwork(config) : offline}`,
      `unix sockets: ${describeSockets(config, probe.stdout.toString() === "1")}`,
      `limits: ${isLinux ? `${maxProcesses} processes and threads, ${maxMemoryMb} MB of memory` : "none on macOS"}`,
    ].join("\n");
  } finally {
    await executor.close();
    await launcher.close();
  }
}
