// This machine, under one thread's policy.
import { readdir } from "node:fs/promises";
import { scheduler } from "node:timers/promises";
import { HeddleError, invalidRequest } from "../../protocol/errors.ts";
import type { ThreadConfig } from "../../protocol/runtime.ts";
import type { Access, Consent, Environment, FileChange, FileContent, ProcessRequest, Secret } from "../environment.ts";
import type { OutputListeners, ProcessHandle } from "../process.ts";
import { defaultShell } from "../shell.ts";
import { entryAt } from "./files/paths.ts";
import { readEntry, readStart } from "./files/safe-files.ts";
import { digestOf, type FileWrite, type TransactionOutcome } from "./files/transaction.ts";
import { isConfined, workingFolderOf } from "./sandbox/layout.ts";
import { isVisible, type Policy } from "./sandbox/policy.ts";

/** What an environment needs of its executor. */
export interface LocalResources {
  policy(config: ThreadConfig, withToolchains: boolean): Promise<Policy>;
  secrets(config: ThreadConfig): Promise<Secret[]>;
  start(config: ThreadConfig, request: ProcessRequest, listeners: OutputListeners): Promise<ProcessHandle>;
  transact(config: ThreadConfig, writes: FileWrite[]): Promise<TransactionOutcome>;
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
  /** Taken at the first use, since an environment serves one call. */
  #policies: { plain?: Promise<Policy>; withToolchains?: Promise<Policy> } = {};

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
    return withSystemErrors(() => this.#resources.start(this.#config, request, listeners));
  }

  secrets(): Promise<Secret[]> {
    return withSystemErrors(() => this.#resources.secrets(this.#config));
  }

  realPath(path: string): Promise<string> {
    return withSystemErrors(async () => (await this.#policyFor(path)).realPath(path));
  }

  async access(realPath: string): Promise<Access> {
    return this.confined ? (await this.#policyFor(realPath)).fileAccess(realPath) : "write";
  }

  async kind(path: string): Promise<"file" | "folder" | null> {
    const realPath = await this.realPath(path);
    const isThere =
      isVisible(await this.access(realPath)) || (await this.#policyFor(realPath)).leadsToVisible(realPath);
    const entry = isThere ? entryAt(await this.#hostPath(realPath)) : undefined;
    return entry?.isFile() ? "file" : entry?.isDirectory() ? "folder" : null;
  }

  async names(path: string): Promise<string[]> {
    const realPath = await this.realPath(path);
    if ((await this.kind(realPath)) !== "folder" || !isVisible(await this.access(realPath))) return [];
    const folder = await this.#hostPath(realPath);
    return withSystemErrors(async () => (await readdir(folder)).sort());
  }

  async text(path: string, maxBytes: number): Promise<string | null> {
    const realPath = await this.realPath(path);
    if ((await this.kind(realPath)) !== "file" || !isVisible(await this.access(realPath))) return null;
    const bytes = await withSystemErrors(async () => readStart(await this.#hostPath(realPath), maxBytes));
    return new TextDecoder().decode(bytes, { stream: true }).replaceAll("\r\n", "\n");
  }

  async read(realPath: string, maxBytes: number, consent?: Consent): Promise<FileContent | null> {
    await this.#require("read", realPath, consent);
    // A patch reads up to ten thousand files, and other threads get their turn between them.
    await scheduler.yield();
    return withSystemErrors(async () => readEntry(await this.#hostPath(realPath), maxBytes));
  }

  async write(changes: readonly FileChange[], consent?: Consent): Promise<boolean> {
    const writes: FileWrite[] = [];
    for (const { path, before, after } of changes) {
      await this.#require("write", path, consent);
      // What the host keeps there may be the parent's own file, and only the mount can copy it first.
      if ((await this.#policyFor(path)).layerAt(path))
        throw invalidRequest(`${path} is in a folder that is copied on write. Change it with a command.`);
      const content = after && { bytes: after.bytes, stats: after.stats, isSymlink: after.isSymlink };
      writes.push({ path: await this.#hostPath(path), expected: digestOf(before), content });
    }
    const outcome = await withSystemErrors(() => this.#resources.transact(this.#config, writes));
    if (outcome.status === "failed") throw invalidRequest(`The files could not be written: ${outcome.message}`);
    return outcome.status === "written";
  }

  async #require(wanted: "read" | "write", realPath: string, { approved }: Consent = {}): Promise<void> {
    const access = await this.access(realPath);
    if (access === "write" || access === wanted || (approved && access !== "denied")) return;
    if (access === "read") throw invalidRequest(`The sandbox does not allow writing ${realPath}.`);
    const remedy = access === "hidden" ? " A command with require_escalated can ask the user for it." : "";
    throw invalidRequest(`The sandbox hides ${realPath}.${remedy}`);
  }

  /** Finding the toolchains takes a login shell, so that waits for a path that nothing else shows. */
  #policyFor(path: string): Promise<Policy> {
    return withSystemErrors(async () => {
      this.#policies.plain ??= this.#resources.policy(this.#config, false);
      const plain = await this.#policies.plain;
      if (plain.accessTo(path) !== "hidden" && !plain.isInOwnTmp(path)) return plain;
      this.#policies.withToolchains ??= this.#resources.policy(this.#config, true);
      return this.#policies.withToolchains;
    });
  }

  async #hostPath(realPath: string): Promise<string> {
    return (await this.#policyFor(realPath)).hostPath(realPath);
  }
}
