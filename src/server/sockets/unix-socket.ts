import { once } from "node:events";
import { chmodSync, linkSync, lstatSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { connect, type Server } from "node:net";
import { dirname, join } from "node:path";
import { invalidRequest } from "../../protocol/errors.ts";

/** The size of `sun_path`, less its terminator. A longer path would be cut short without a word. */
const MAX_PATH_BYTES = process.platform === "linux" ? 107 : 103;

/** Removes the socket file of a server that was killed. Anything else at the path is somebody's, and stays. */
async function removeStale(path: string): Promise<void> {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (!found) return;
  if (!found.isSocket()) throw invalidRequest("a file that is not a socket is there. Choose another path.");
  const probe = connect(path);
  const failure = await once(probe, "connect").then(
    () => invalidRequest("another server is listening there. Stop it, or choose another path."),
    (error: NodeJS.ErrnoException) => error,
  );
  probe.destroy();
  if (failure.code !== "ECONNREFUSED") throw failure;
  rmSync(path, { force: true });
}

/**
 * Listens at `path` with mode 0600, and returns the function that removes the file. The socket is bound in a private
 * folder and linked into place, so it is never open to others. A umask would also touch the files of other threads.
 */
export async function listenPrivately(listener: Server, path: string): Promise<() => void> {
  const parent = dirname(path);
  if ([path, `${parent}/.XXXXXX/s`].some((name) => Buffer.byteLength(name) > MAX_PATH_BYTES)) {
    throw invalidRequest(`a socket's path may have about ${MAX_PATH_BYTES} bytes at most. Choose a shorter one.`);
  }
  mkdirSync(parent, { recursive: true, mode: 0o700 });
  await removeStale(path);
  const folder = mkdtempSync(`${parent}/.`);
  try {
    const draft = join(folder, "s");
    await once(listener.listen(draft), "listening");
    chmodSync(draft, 0o600);
    linkSync(draft, path);
  } finally {
    rmSync(folder, { recursive: true });
  }
  const { ino } = lstatSync(path);
  return () => {
    if (lstatSync(path, { throwIfNoEntry: false })?.ino === ino) rmSync(path);
  };
}
