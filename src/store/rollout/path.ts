import { resolve } from "node:path";

const EXPORT_PATH = /^\/sessions\/\d{4}\/\d\d\/\d\d\/rollout-[\dT-]{19}-([0-9a-f-]{36})\.jsonl$/;

/** The thread that this home would export at `path`. The thread and the file need not exist. */
export function threadIdOfPath(home: string, path: string): string | null {
  const absolute = resolve(path);
  return (absolute.startsWith(home) && EXPORT_PATH.exec(absolute.slice(home.length))?.[1]) || null;
}
