import type { LogEntry } from "../../protocol/log.ts";
import type { Store } from "../store.ts";

/** A thread's whole log, a bounded number of entries at a time. */
export async function* storedEntries(store: Store, threadId: string): AsyncGenerator<{ seq: number; entry: LogEntry }> {
  for (
    let page = await store.entries(threadId, 0);
    page.length > 0;
    page = await store.entries(threadId, page.at(-1)?.seq ?? 0)
  ) {
    yield* page;
  }
}
