import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Store } from "../store.ts";
import { importThread } from "./import-thread.ts";
import { findNear, rangesOf } from "./rollout-files.ts";
import { readHead } from "./session-meta.ts";

/** Stores the thread of a rollout that Codex or Heddle wrote, unless its id is stored already. Returns the id. */
export async function importRollout(store: Store, givenPath: string): Promise<string> {
  const plain = resolve(givenPath);
  // Codex goes on reporting the plain name of a rollout that it has compressed.
  const path = !existsSync(plain) && existsSync(`${plain}.zst`) ? `${plain}.zst` : plain;
  const head = await readHead(path);
  if (!(await store.read(head.record.id))) await importThread(store, head, await rangesOf(head, findNear(path)));
  return head.record.id;
}
