import type { WorkspaceAction } from "../protocol/workspaces.ts";
import { type ChannelFlags, withServer } from "./channel.ts";
import { inert, printableJsonLine } from "./terminal-text.ts";

const AFTER_CONFLICTS = {
  merge: (id: string) => `Nothing was merged. To let its agent resolve these, run: heddle workspace update ${id}`,
  update: () => "These files of the workspace are in conflict. Have its agent resolve them, then merge.",
};

/** `heddle workspace ACTION ID`. It exits with 1 if there are conflicts. */
export async function runWorkspace(
  action: WorkspaceAction | "close",
  threadId: string,
  flags: ChannelFlags & { json?: boolean },
): Promise<void> {
  const result: { diff?: string; conflicts?: string[] } = await withServer(flags, (rpc) =>
    rpc.request(`heddle/workspace/${action}`, { threadId }),
  );
  const { diff = "", conflicts = [] } = result;
  // A pipe gets the diff as it is, for `git apply`.
  const text = (process.stdout.isTTY ? inert(diff) : diff) + conflicts.map((path) => `${inert(path)}\n`).join("");
  process.stdout.write(flags.json ? printableJsonLine(result) : text);
  if (conflicts.length === 0) return;
  if (action === "merge" || action === "update") console.error(AFTER_CONFLICTS[action](threadId));
  process.exitCode = 1;
}
