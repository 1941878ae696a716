import { homedir } from "node:os";
import { join } from "node:path";
import { SingleBar } from "cli-progress";
import { resolveHome } from "../config/home.ts";
import { importCodexHome } from "../store/rollout/import-home.ts";
import { openLocalStore } from "../store/sqlite/open.ts";

/** `heddle import [CODEX_HOME]`. Exits with 1 if a rollout could not be read. */
export async function runImport(source = process.env.CODEX_HOME || join(homedir(), ".codex")): Promise<void> {
  const home = resolveHome();
  const store = await openLocalStore(home);
  const bar = new SingleBar({ format: "Importing [{bar}] {value}/{total} threads", noTTYOutput: true });
  try {
    const { copied, imported, alreadyStored, skipped, failed } = await importCodexHome({
      store,
      home,
      source,
      onProgress: ({ done, total }) => (done === 0 ? bar.start(total, 0) : bar.update(done)),
    }).finally(() => bar.stop());
    for (const name of copied) console.log(`Copied ${name}`);
    for (const { path, reason } of [...skipped, ...failed]) console.log(`Skipped ${path}: ${reason}`);
    console.log(
      `Threads: ${imported.length} imported, ${alreadyStored.length} already in ${home}, ${failed.length} unreadable.`,
    );
    if (failed.length > 0) process.exitCode = 1;
  } finally {
    await store.close();
  }
}
