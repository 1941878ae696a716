// The launcher process. It starts programs for its parent, and kills them all when the parent goes.
import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import type { Server } from "node:net";
import { temporaryPath } from "../files/leftovers.ts";
import { removeFolders, removeFoldersSync } from "../files/remove-folders.ts";
import { transact } from "../files/transaction.ts";
import { SandboxPool } from "../sandbox/linux/sandbox-pool.ts";
import { Child } from "./child.ts";
import { inFamily, killDescendants, tagOf } from "./descendants.ts";
import { HostProcess } from "./host-process.ts";
import type { LauncherReport, LauncherRequest, SpawnSpec } from "./messages.ts";

const O_CLOEXEC = 0o2000000;

const family = Number(process.argv[2]);
const children = new Map<number, Child>();
const hostProcesses = new Map<number, HostProcess>();
const sandboxes = new SandboxPool(report);
/** By owner. */
const folders = new Map<string, string>();
/** Kills that arrive together share one sweep of the process table. */
let sweep: { ids: number[]; done: Promise<void> } | null = null;

/** A descriptor that the server was started with would otherwise reach every command, sandboxed or not. */
function closeInheritedDescriptors(): void {
  for (const fd of readdirSync("/proc/self/fdinfo").map(Number)) {
    const path = `/proc/self/fdinfo/${fd}`;
    if (fd <= 2 || !existsSync(path)) continue;
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync(path, "utf8"))?.[1];
    if (flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
  }
}

/** A listening socket is closed here once it has been sent. */
function report(message: LauncherReport, listener?: Server): void {
  if (message.type === "exit") {
    children.delete(message.id);
    hostProcesses.delete(message.id);
  }
  if (!process.connected) return;
  if (listener) process.send?.(message, listener, {}, () => listener.close());
  else process.send?.(message);
}

const groupsOf = (ids: Iterable<number>): Set<number> =>
  new Set([...ids].flatMap((id) => hostProcesses.get(id)?.group ?? []));

const tagsOf = (ids: readonly number[]): Set<number> => new Set(ids.map((id) => tagOf(family, id)));

async function sweepSoon(ids: number[]): Promise<void> {
  await new Promise(setImmediate);
  sweep = null;
  const tags = tagsOf(ids);
  killDescendants(groupsOf(ids), (tag) => tags.has(tag));
  for (const id of ids) hostProcesses.get(id)?.cancelStart();
}

function killOnHost(ids: readonly number[]): Promise<void> | undefined {
  if (ids.length === 0) return undefined;
  if (!sweep) {
    const pending: number[] = [];
    sweep = { ids: pending, done: sweepSoon(pending) };
  }
  for (const id of ids) sweep.ids.push(id);
  return sweep.done;
}

async function kill({ serial, ids, owner, release }: Extract<LauncherRequest, { type: "kill" }>): Promise<void> {
  // The sweep also finds, by their tag, what a sandboxed command left running when it exited.
  const inSandbox = (id: number): boolean => children.has(id) && !hostProcesses.has(id);
  await Promise.all([
    killOnHost(ids.filter((id) => !inSandbox(id))),
    sandboxes.kill(tagsOf(ids.filter(inSandbox))),
    owner && sandboxes.end(owner),
  ]);
  const folder = owner && release && folders.get(owner);
  if (folder) {
    await removeFolders([folder]);
    folders.delete(owner);
  }
  report({ type: "killed", serial });
}

function start(id: number, spec: SpawnSpec): void {
  const child = new Child(id, spec, report);
  children.set(id, child);
  if (spec.sandbox) {
    sandboxes.run(id, child, spec, spec.sandbox, tagOf(family, id));
    return;
  }
  const hostProcess = new HostProcess(child);
  hostProcesses.set(id, hostProcess);
  void hostProcess.start(spec, tagOf(family, id));
}

function handle(request: LauncherRequest): unknown {
  switch (request.type) {
    case "spawn":
      return start(request.id, request.spec);
    case "kill":
      return kill(request);
    case "transact":
      return report({ type: "transacted", outcome: transact(temporaryPath(request.home, ".patch"), request.writes) });
    case "keepFolder":
      return folders.set(request.owner, request.path);
    case "write":
      return children.get(request.id)?.write(request.data);
    case "endInput":
      return children.get(request.id)?.endInput();
    case "credit":
      return children.get(request.id)?.credit(request.bytes);
    case "signal":
      return children.get(request.id)?.control?.signal(request.signal);
    case "resize":
      return children.get(request.id)?.control?.resize(request.size);
  }
}

if (process.platform === "linux") closeInheritedDescriptors();
process.on("message", handle);
// This also runs after an uncaught error.
process.on("exit", () => {
  sandboxes.endAll();
  killDescendants(groupsOf(hostProcesses.keys()), inFamily(family));
  removeFoldersSync([...folders.values()]);
});
for (const event of ["disconnect", "error", "SIGTERM", "SIGINT", "SIGHUP"]) process.on(event, () => process.exit());
