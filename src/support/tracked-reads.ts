import { closeSync, constants, openSync, readdirSync, readSync, realpathSync, type Stats, statSync } from "node:fs";

/** File times are coarse, so a file that changed this recently could change again under the same stamp. */
const SETTLE_MS = 2000;

const NO_THROW = { throwIfNoEntry: false } as const;

function stat(path: string): Stats | undefined {
  try {
    return statSync(path, NO_THROW);
  } catch (error) {
    // Nothing can be read below a file, in a loop of links or in a folder that is closed to this user.
    if (["ENOTDIR", "ELOOP", "EACCES"].includes((error as NodeJS.ErrnoException).code ?? "")) return undefined;
    throw error;
  }
}

const kindOf = (stats?: Stats): "file" | "folder" | null =>
  stats?.isFile() ? "file" : stats?.isDirectory() ? "folder" : null;

const sameStamp = (a: Stats, b: Stats): boolean => a.ctimeMs === b.ctimeMs && a.ino === b.ino && a.size === b.size;

function readStart(path: string, length: number): Buffer {
  // Without O_NONBLOCK, a pipe swapped in for the file would stop the whole process.
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const bytes = Buffer.allocUnsafeSlow(length);
    return bytes.subarray(0, readSync(descriptor, bytes, 0, length, 0));
  } finally {
    closeSync(descriptor);
  }
}

/** Reads files and variables, and can later tell cheaply whether the same reads would give the same answers. */
export class TrackedReads {
  readonly #checks: (() => boolean)[] = [];
  /** How much file content the checks keep alive. */
  retainedBytes = 0;

  unchanged(): boolean {
    try {
      return this.#checks.every((check) => check());
    } catch {
      return false;
    }
  }

  variable(name: string): string | undefined {
    return this.#track(() => process.env[name]);
  }

  kind(path: string): "file" | "folder" | null {
    return this.#track(() => kindOf(stat(path)));
  }

  /** Where a path that exists really leads. */
  realPath(path: string): string {
    return this.#track(() => realpathSync.native(path));
  }

  /** At most `maxBytes` from the start of a regular file; null if there is none. */
  bytes(path: string, maxBytes: number): Buffer | null {
    return this.#content(path, (stats) => (stats.isFile() ? readStart(path, Math.min(stats.size, maxBytes)) : null));
  }

  /** As `bytes`, decoded, without a byte order mark and with Unix line ends. */
  text(path: string, maxBytes: number): string | null {
    const bytes = this.bytes(path, maxBytes);
    // Streaming holds back a character that the limit cut in two.
    return bytes && new TextDecoder().decode(bytes, { stream: true }).replaceAll("\r\n", "\n");
  }

  /** The sorted names in a folder; none if it is no folder. */
  names(path: string): string[] {
    const list = (stats: Stats): Buffer | null =>
      stats.isDirectory() ? Buffer.from(readdirSync(path).sort().join("/")) : null;
    const names = this.#content(path, list);
    return names?.length ? names.toString().split("/") : [];
  }

  #track<Answer>(ask: () => Answer): Answer {
    const answer = ask();
    this.#checks.push(() => ask() === answer);
    return answer;
  }

  #content(path: string, read: (stats: Stats) => Buffer | null): Buffer | null {
    let settled: Stats | undefined;
    const readAndStamp = (stats?: Stats): Buffer | null => {
      settled = stats && Date.now() - stats.ctimeMs > SETTLE_MS ? stats : undefined;
      return stats ? read(stats) : null;
    };
    let content: Buffer | null = null;
    // The check comes first, so that a file which cannot be read now is tried again.
    this.#checks.push(() => {
      const stats = stat(path);
      if (stats && settled && sameStamp(stats, settled)) return true;
      const current = readAndStamp(stats);
      const same = current && content ? current.equals(content) : current === content;
      if (!same) settled = undefined;
      return same;
    });
    content = readAndStamp(stat(path));
    this.retainedBytes += content?.length ?? 0;
    return content;
  }
}
