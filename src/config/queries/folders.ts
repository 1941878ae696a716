import { resolve } from "node:path";
import { messageOf } from "../../protocol/errors.ts";
import type { ConfigLoader } from "../config-loader.ts";
import type { Stack } from "../stack.ts";

type Errors = { errors: { path: string; message: string }[] };

export interface ByFolder<Entry> {
  data: ({ cwd: string } & Entry & Errors)[];
}

/** One entry for each folder, or for the server's own. A broken config spoils only the entries that it applies to. */
export async function forEachFolder<Entry>(
  loader: ConfigLoader,
  cwds: string[] | null | undefined,
  empty: Entry,
  describe: (stack: Stack) => Promise<Entry & Errors>,
): Promise<ByFolder<Entry>> {
  const data: ByFolder<Entry>["data"] = [];
  for (const folder of cwds?.length ? cwds : ["."]) {
    const cwd = resolve(loader.sources.cwd, folder);
    try {
      data.push({ cwd, ...(await describe(loader.stack(cwd))) });
    } catch (error) {
      data.push({ cwd, ...empty, errors: [{ path: cwd, message: messageOf(error) }] });
    }
  }
  return { data };
}
