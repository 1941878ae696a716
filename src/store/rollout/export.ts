import { randomUUID } from "node:crypto";
import { link, mkdir, open, rename, rm, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { HeddleError, messageOf, noRolloutFound } from "../../protocol/errors.ts";
import { rolloutPath, type ThreadRecord } from "../../protocol/thread.ts";
import type { Store } from "../store.ts";
import { Encoder, EXPORT_ENDING } from "./encoder.ts";
import { portable } from "./portable.ts";
import { storedEntries } from "./stored-entries.ts";

const WRITE_LENGTH = 256 << 10;

async function* textOf(store: Store, record: ThreadRecord): AsyncGenerator<string> {
  // A running thread grows while it is read.
  const { seq: lastSeq } = await store.forkPoint(record.id, { type: "now" });
  const encoder = new Encoder(portable(record));
  let text = encoder.opening();
  for await (const { seq, entry } of storedEntries(store, record.id)) {
    if (seq > lastSeq) break;
    text += encoder.entry(entry);
    if (text.length < WRITE_LENGTH) continue;
    yield text;
    text = "";
  }
  yield text + encoder.closing();
}

/** Whether Codex wrote to the file last, in which case it may hold turns that the store lacks. */
async function holdsForeignLines(path: string): Promise<boolean> {
  const file = await open(path).catch(() => null);
  if (!file) return false;
  try {
    const { size } = await file.stat();
    const { buffer } = await file.read(Buffer.alloc(EXPORT_ENDING.length), {
      position: Math.max(size - EXPORT_ENDING.length, 0),
    });
    return size > 0 && buffer.toString() !== EXPORT_ENDING;
  } finally {
    await file.close();
  }
}

/** Writes a stored thread, whole and at once, where it reports its `path`. Returns that path. */
export async function exportRollout(store: Store, home: string, threadId: string): Promise<string> {
  const record = await store.read(threadId);
  if (!record) throw noRolloutFound(threadId);
  const path = rolloutPath(home, record);
  const draft = `${path}.${randomUUID()}.tmp`;
  try {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    const file = await open(draft, "wx", 0o600);
    await writeFile(file, textOf(store, record))
      .then(() => file.sync())
      .finally(() => file.close());
    if (await holdsForeignLines(path)) await link(path, `${path}.${Date.now()}.bak`);
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    if (error instanceof HeddleError) throw error;
    throw new HeddleError("internal", `Cannot export thread ${threadId} to ${path}: ${messageOf(error)}`, {
      cause: error,
    });
  }
  // If the thread was deleted during the export, that delete missed this file.
  if (await store.read(threadId)) return path;
  await rm(path, { force: true });
  throw noRolloutFound(threadId);
}
