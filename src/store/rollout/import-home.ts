// Brings in a whole Codex home. Its SQLite files are never opened: even a read-only connection writes beside them.
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import * as z from "zod";
import { HeddleError, invalidRequest, messageOf } from "../../protocol/errors.ts";
import type { Store } from "../store.ts";
import { importConfig, type Skipped } from "./import-config.ts";
import { type Cuts, cutKey, importThread } from "./import-thread.ts";
import { jsonLines } from "./lines.ts";
import { type RolloutFile, rangesOf, rolloutFileAt, rolloutPathsOfHome } from "./rollout-files.ts";
import { readHead } from "./session-meta.ts";

export interface ImportOptions {
  store: Store;
  home: string;
  /** The Codex home. */
  source: string;
  onProgress?: (progress: { done: number; total: number }) => void;
}

export interface ImportReport {
  /** Config files and skills, by their path in the home. */
  copied: string[];
  /** Ids of threads. */
  imported: string[];
  alreadyStored: string[];
  /** Left out on purpose. */
  skipped: Skipped[];
  /** Rollouts that could not be read. */
  failed: Skipped[];
}

const NameLine = z.object({ id: z.string(), thread_name: z.string() });

/** Each renaming appends a line, so the last one counts. */
async function threadNames(source: string): Promise<Map<string, string>> {
  const names = new Map<string, string>();
  const path = join(source, "session_index.jsonl");
  if (!existsSync(path)) return names;
  for await (const { value } of jsonLines(path)) {
    const { data } = NameLine.safeParse(value);
    if (data) names.set(data.id, data.thread_name);
  }
  return names;
}

/** Each thread's newest file. Ids rise with time, so this order puts a source before its forks and subagents. */
function currentFiles(files: RolloutFile[]): RolloutFile[] {
  const byThread = new Map<string, RolloutFile>();
  for (const file of files) {
    const other = byThread.get(file.threadId);
    const supersedes =
      !other || other.fileId === other.threadId || (file.fileId !== file.threadId && file.fileId > other.fileId);
    if (supersedes) byThread.set(file.threadId, file);
  }
  return [...byThread.values()].sort((a, b) => (a.threadId < b.threadId ? -1 : 1));
}

async function wantedCuts(files: RolloutFile[]): Promise<Cuts> {
  const cuts: Cuts = new Map();
  for (const { path } of files) {
    // A file that cannot be read is reported later, when it is imported.
    const base = (await readHead(path).catch(() => null))?.base;
    if (base) cuts.set(cutKey(base.fileId, base.endOrdinal), null);
  }
  return cuts;
}

export async function importCodexHome({
  store,
  home,
  source: given,
  onProgress,
}: ImportOptions): Promise<ImportReport> {
  const source = resolve(given);
  if (!["config.toml", "sessions", "archived_sessions"].some((name) => existsSync(join(source, name)))) {
    throw invalidRequest(
      `${source} is not a Codex home: it has no config.toml and no sessions. Name the folder that has.`,
    );
  }
  const report: ImportReport = { ...(await importConfig(source, home)), imported: [], alreadyStored: [], failed: [] };
  const files: RolloutFile[] = [];
  for (const path of await rolloutPathsOfHome(source)) {
    const file = rolloutFileAt(path);
    if (file) files.push(file);
    else report.skipped.push({ path, reason: "its name is not that of a rollout" });
  }
  const paths = new Map(files.map(({ fileId, path }) => [fileId, path]));
  const names = await threadNames(source);
  const cuts = await wantedCuts(files);
  const threads = currentFiles(files);

  for (const [done, { path }] of threads.entries()) {
    onProgress?.({ done, total: threads.length });
    try {
      const head = await readHead(path);
      const { record } = head;
      record.name = names.get(record.id)?.trim() || record.name;
      record.archived = path.startsWith(join(source, "archived_sessions"));
      const imported =
        !(await store.read(record.id)) &&
        (await importThread(store, head, await rangesOf(head, async (fileId) => paths.get(fileId)), cuts));
      report[imported ? "imported" : "alreadyStored"].push(record.id);
    } catch (error) {
      // A store that cannot be written would fail every other thread too.
      if (error instanceof HeddleError && error.code === "store_failed") throw error;
      report.failed.push({ path, reason: messageOf(error) });
    }
  }
  onProgress?.({ done: threads.length, total: threads.length });
  return report;
}
