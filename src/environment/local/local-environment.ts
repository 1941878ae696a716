// This machine, under one thread's policy.
import { readdir } from "node:fs/promises";
import { scheduler } from "node:timers/promises";
import { HeddleError, invalidRequest } from "../../protocol/errors.ts";
import type { ThreadConfig } from "../../protocol/runtime.ts";
import type { Access, Consent, Environment, FileChange, FileContent, ProcessRequest } from "../environment.ts";
import type { OutputListeners, ProcessHandle } from "../process.ts";
import { defaultShell } from "../shell.ts";
import { entryAt, realPathOf } from "./files/paths.ts";
import { readEntry, readStart } from "./files/safe-files.ts";
import { digestOf, type FileWrite, type TransactionOutcome } from "./files/transaction.ts";
import type { SpawnSpec } from "./process/messages.ts";
import { isConfined, type Policy, workingFolderOf } from "./sandbox/policy.ts";
import { confine } from "./sandbox/sandbox.ts";
import { spawnSpecOf } from "./shell/command-line.ts";

/** What an environment needs of its executor. */
export interface LocalResources {
  policy(config: ThreadConfig): Policy;
  spawn(spec: SpawnSpec, listeners: OutputListeners): ProcessHandle;
  transact(writes: FileWrite[]): Promise<TransactionOutcome>;
}

/** The system's refusals are expected failures. Anything else stays the bug that it is. */
async function withSystemErrors<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  try {
    return await work();
  } catch (cause) {
    const isSystems = cause instanceof Error && "syscall" in cause;
    throw isSystems ? new HeddleError("invalid_request", cause.message, { cause }) : cause;
  }
}

export class LocalEnvironment implements Environment {
  readonly cwd: string;
  readonly shell = defaultShell();
  readonly confined: boolean;
  readonly #resources: LocalResources;
  readonly #config: ThreadConfig;
  #policyForFiles: Policy | undefined;

  constructor(resources: LocalResources, config: ThreadConfig) {
    this.#resources = resources;
    this.#config = config;
    this.cwd = workingFolderOf(config.settings);
    this.confined = isConfined(config.settings);
  }

  unconfined(): Environment {
    const { settings, runtime } = this.#config;
    return new LocalEnvironment(this.#resources, {
      runtime,
      settings: { ...settings, sandbox: { type: "dangerFullAccess" } },
    });
  }

  start(request: ProcessRequest, listeners: OutputListeners): Promise<ProcessHandle> {
    return withSystemErrors(() => {
      const spec = spawnSpecOf(request, this.#config.runtime.shellEnvironment);
      return this.#resources.spawn(confine(this.#resources.policy(this.#config), spec), listeners);
    });
  }

  realPath(path: string): Promise<string> {
    return withSystemErrors(() => realPathOf(path));
  }

  access(realPath: string): Promise<Access> {
    return withSystemErrors(() => {
      this.#policyForFiles ??= this.#resources.policy(this.#config);
      const policy = this.#policyForFiles;
      return policy.canWrite(realPath) ? "write" : policy.canRead(realPath) ? "read" : "denied";
    });
  }

  async kind(path: string): Promise<"file" | "folder" | null> {
    const realPath = await this.realPath(path);
    const entry = ["read", "write"].includes(await this.access(realPath)) ? entryAt(realPath) : undefined;
    return entry?.isFile() ? "file" : entry?.isDirectory() ? "folder" : null;
  }

  async names(path: string): Promise<string[]> {
    if ((await this.kind(path)) !== "folder") return [];
    return withSystemErrors(async () => (await readdir(realPathOf(path))).sort());
  }

  async text(path: string, maxBytes: number): Promise<string | null> {
    const realPath = await this.realPath(path);
    if ((await this.kind(realPath)) !== "file") return null;
    const bytes = await withSystemErrors(() => readStart(realPath, maxBytes));
    return new TextDecoder().decode(bytes, { stream: true }).replaceAll("\r\n", "\n");
  }

  async read(realPath: string, maxBytes: number, consent?: Consent): Promise<FileContent | null> {
    await this.#require("read", realPath, consent);
    // A patch reads up to ten thousand files, and other threads get their turn between them.
    await scheduler.yield();
    return withSystemErrors(() => readEntry(realPath, maxBytes));
  }

  async write(changes: readonly FileChange[], consent?: Consent): Promise<boolean> {
    for (const { path } of changes) await this.#require("write", path, consent);
    const outcome = await this.#resources.transact(
      changes.map(({ path, before, after }) => ({
        path,
        expected: digestOf(before),
        content: after && { bytes: after.bytes, stats: after.stats },
      })),
    );
    if (outcome.status === "failed") throw invalidRequest(`The files could not be written: ${outcome.message}`);
    return outcome.status === "written";
  }

  async #require(wanted: "read" | "write", realPath: string, { approved }: Consent = {}): Promise<void> {
    const access = await this.access(realPath);
    if (access === "write" || access === wanted || (approved && access !== "denied")) return;
    throw invalidRequest(
      access === "read" ? `The sandbox does not allow writing ${realPath}.` : `The sandbox hides ${realPath}.`,
    );
  }
}
