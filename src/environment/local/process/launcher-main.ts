// The launcher process. It starts programs for its parent, and kills them all when the parent goes.
import { closeSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { temporaryPath } from "../files/leftovers.ts";
import { transact } from "../files/transaction.ts";
import { Child } from "./child.ts";
import { inFamily, killDescendants, signalProcess, tagOf } from "./descendants.ts";
import type { LauncherReport, LauncherRequest } from "./messages.ts";

const O_CLOEXEC = 0o2000000;

const family = Number(process.argv[2]);
const children = new Map<number, Child>();
/** Kills that arrive together share one sweep of the process table. */
let pendingKills: (readonly number[])[] = [];

/** A descriptor that the server was started with would otherwise reach every command, sandboxed or not. */
function closeInheritedDescriptors(): void {
  for (const fd of readdirSync("/proc/self/fdinfo").map(Number)) {
    const path = `/proc/self/fdinfo/${fd}`;
    if (fd <= 2 || !existsSync(path)) continue;
    const flags = /^flags:\s*(\d+)/m.exec(readFileSync(path, "utf8"))?.[1];
    if (flags && !(Number.parseInt(flags, 8) & O_CLOEXEC)) closeSync(fd);
  }
}

function report(message: LauncherReport): void {
  if (message.type === "exit") children.delete(message.id);
  if (process.connected) process.send?.(message);
}

const groupsOf = (ids: Iterable<number>): Set<number> =>
  new Set([...ids].flatMap((id) => children.get(id)?.group ?? []));

function killPending(): void {
  const requests = pendingKills;
  pendingKills = [];
  const ids = requests.flat();
  const groups = groupsOf(ids);
  if (ids.every((id) => children.get(id)?.contained)) {
    for (const group of groups) signalProcess(-group, "SIGKILL");
  } else {
    const tags = new Set(ids.map((id) => tagOf(family, id)));
    killDescendants(groups, (tag) => tags.has(tag));
  }
  for (const id of ids) children.get(id)?.cancelStart();
  for (const _ of requests) report({ type: "killed" });
}

function handle(request: LauncherRequest): void {
  if (request.type === "kill") {
    if (pendingKills.push(request.ids) === 1) setImmediate(killPending);
    return;
  }
  if (request.type === "transact") {
    report({ type: "transacted", outcome: transact(temporaryPath(request.home, ".patch"), request.writes) });
    return;
  }
  if (request.type === "spawn") {
    const { id, spec } = request;
    const child = new Child(id, spec, report);
    children.set(id, child);
    void child.start(spec, tagOf(family, id));
    return;
  }
  const child = children.get(request.id);
  if (request.type === "write") child?.write(request.data);
  else if (request.type === "endInput") child?.endInput();
  else if (request.type === "credit") child?.credit(request.bytes);
  else if (child?.group) signalProcess(-child.group, request.signal);
}

if (process.platform === "linux") closeInheritedDescriptors();
process.on("message", handle);
// This also runs after an uncaught error.
process.on("exit", () => killDescendants(groupsOf(children.keys()), inFamily(family)));
for (const event of ["disconnect", "error", "SIGTERM", "SIGINT", "SIGHUP"]) process.on(event, () => process.exit());
