import { resolve } from "node:path";
import { resolveHome } from "../config/home.ts";
import { messageOf } from "../protocol/errors.ts";
import type { Page } from "../protocol/paging.ts";
import { SourceKind, type ThreadSummary } from "../protocol/thread.ts";
import { exportRollout } from "../store/rollout/export.ts";
import { openLocalStore } from "../store/sqlite/open.ts";
import type { Store } from "../store/store.ts";

async function* everyThreadId(store: Store): AsyncGenerator<string> {
  for (const archived of [false, true]) {
    let cursor: string | null = null;
    do {
      const page: Page<ThreadSummary> = await store.list({
        archived,
        cursor,
        limit: 100,
        sourceKinds: SourceKind.options,
      });
      yield* page.data.map(({ id }) => id);
      cursor = page.nextCursor;
    } while (cursor);
  }
}

/** `heddle export [THREAD_ID...] [--to HOME]`. Prints each path; exits with 1 if a thread could not be exported. */
export async function runExport(threadIds: string[], { to }: { to?: string } = {}): Promise<void> {
  const home = resolveHome();
  const store = await openLocalStore(home);
  try {
    for await (const id of threadIds.length > 0 ? threadIds : everyThreadId(store)) {
      try {
        console.log(await exportRollout(store, resolve(to ?? home), id.toLowerCase()));
      } catch (error) {
        console.error(messageOf(error));
        process.exitCode = 1;
      }
    }
  } finally {
    await store.close();
  }
}
