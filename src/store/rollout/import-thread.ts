// Reads one thread from the ranges of its rollouts into the store.
import type { AgentStatus } from "../../protocol/agents.ts";
import { type LogEntry, previewOf } from "../../protocol/log.ts";
import type { ThreadRecord } from "../../protocol/thread.ts";
import type { Store } from "../store.ts";
import { type Decoded, Decoder, type DecoderState, initialState, timeOfId } from "./decoder.ts";
import { rolloutLines, unreadable } from "./lines.ts";
import { type FileRange, rolloutFileAt } from "./rollout-files.ts";
import type { RolloutHead } from "./session-meta.ts";
import { type LogPosition, StagedLog } from "./staged-log.ts";

/** What a thread's entries say about the thread. */
interface Digest {
  preview: string | undefined;
  updatedAtMs: number;
  recencyAtMs: number;
  answer: string | null;
  status: AgentStatus | undefined;
}

/**
 * The points at which forks branch from their sources, by `cutKey`. Importing a source fills in its own, so that a fork
 * starts there without reading the source again.
 */
export type Cuts = Map<string, (LogPosition & { state: DecoderState; digest: Digest }) | null>;

export const cutKey = (fileId: string, endOrdinal: number): string => `${fileId}:${endOrdinal}`;

const fileIdOf = ({ path, record }: RolloutHead): string => rolloutFileAt(path)?.fileId ?? record.id;

function note(digest: Digest, entry: LogEntry): void {
  digest.preview ??= previewOf([entry]);
  if (entry.kind === "item" && entry.item.type === "agentMessage") digest.answer = entry.item.text;
  if (entry.kind === "turnStarted") Object.assign(digest, { recencyAtMs: entry.atMs, answer: null });
  if (entry.kind !== "turnEnded") return;
  digest.updatedAtMs = entry.atMs;
  if (entry.status === "failed") digest.status = { errored: entry.error?.message ?? "" };
  else digest.status = entry.status === "completed" ? { completed: digest.answer } : "interrupted";
}

async function finalRecord(
  store: Store,
  head: RolloutHead,
  { settings }: DecoderState,
  digest: Digest,
): Promise<ThreadRecord> {
  const { record } = head;
  const reverted = fileIdOf(head) !== record.id;
  const parent = record.sessionId === record.id ? null : await store.read(record.sessionId);
  return {
    ...record,
    // An older subagent names only its parent, which knows the root.
    sessionId: parent?.sessionId ?? record.sessionId,
    settings,
    createdAtMs: Math.min((reverted && timeOfId(record.id)) || record.createdAtMs, record.createdAtMs),
    updatedAtMs: Math.max(record.updatedAtMs, digest.updatedAtMs),
    recencyAtMs: Math.max(record.recencyAtMs, digest.recencyAtMs),
    preview: record.preview || (digest.preview ?? ""),
    projectId: record.projectId && (await store.readProject(record.projectId)) ? record.projectId : null,
  };
}

/** `head` is that of the last range. False if the thread was stored meanwhile. Either all of it is stored, or nothing. */
export async function importThread(
  store: Store,
  head: RolloutHead,
  ranges: FileRange[],
  cuts: Cuts = new Map(),
): Promise<boolean> {
  const { record } = head;
  const cutAfter = (range: FileRange | undefined): ReturnType<Cuts["get"]> =>
    range && cuts.get(cutKey(fileIdOf(range.head), range.endOrdinal));
  const known = ranges.findLastIndex(cutAfter);
  const start = structuredClone(cutAfter(ranges[known])) ?? undefined;
  const source = !start && record.forkedFromId ? await store.read(record.forkedFromId) : null;
  const log = new StagedLog(store, record, { base: start, likeThreadId: source?.id });
  const decoder = new Decoder(start?.state ?? initialState(record.settings));
  const digest = start?.digest ?? {
    preview: undefined,
    updatedAtMs: 0,
    recencyAtMs: 0,
    answer: null,
    status: undefined,
  };
  const reached: Cuts = new Map();

  async function take(decoded: Decoded[]): Promise<void> {
    for (const entry of decoded) {
      if (entry.kind === "rollback") {
        await log.dropLastTurns(entry.turns);
        reached.clear();
      } else {
        note(digest, entry);
        await log.add(entry);
      }
    }
  }

  async function read({ head: file, endOrdinal }: FileRange): Promise<void> {
    const { baseInstructions, dynamicTools, capabilityRoots } = file.record.settings;
    decoder.state.settings = { ...decoder.state.settings, baseInstructions, dynamicTools, capabilityRoots };
    const fileId = fileIdOf(file);
    for await (const { location, line } of rolloutLines(file.path)) {
      const next = (line.ordinal ?? Number.NaN) + 1;
      if (next > endOrdinal) return;
      let decoded: Decoded[];
      try {
        decoded = decoder.read(line, next <= file.ownFromOrdinal);
      } catch (error) {
        throw unreadable(location, error);
      }
      await take(decoded);
      const key = cutKey(fileId, next);
      if (cuts.get(key) === null)
        reached.set(key, structuredClone({ threadId: record.id, seq: log.seq, state: decoder.state, digest }));
      if (next === endOrdinal) return;
    }
    if (Number.isFinite(endOrdinal))
      throw unreadable(file.path, `it ends before ordinal ${endOrdinal}, where ${head.path} goes on`);
  }

  try {
    for (const range of ranges.slice(known + 1)) await read(range);
    await take(decoder.finish());
    const published = await log.publish(await finalRecord(store, head, decoder.state, digest), digest.status);
    if (published) for (const [key, cut] of reached) cuts.set(key, cut);
    return published;
  } catch (error) {
    // If this fails too, the next import clears what is left.
    await Promise.allSettled([log.discard()]);
    throw error;
  }
}
