import type { RpcClient } from "../client/rpc-client.ts";
import { invalidRequest } from "../protocol/errors.ts";
import { SourceKind, sourceKindOf, spawnOriginOf, type Thread } from "../protocol/thread.ts";
import type { ParamsOf } from "../server/methods.ts";
import { type ChannelFlags, withServer } from "./channel.ts";
import { ageOf, columns, oneLine, printableJsonLine } from "./terminal-text.ts";

export interface ThreadsFlags extends ChannelFlags {
  limit: string;
  search?: string;
  archived?: boolean;
  subagents?: boolean;
  json?: boolean;
}

const PAGE_SIZE = 100;
const ROOT_KINDS = SourceKind.options.filter((kind) => !kind.startsWith("subAgent"));

/** Threads of every provider, the most recently updated first; by default without subagents. */
export async function* recentThreads(rpc: RpcClient, filter: ParamsOf<"thread/list">): AsyncGenerator<Thread> {
  const query = { sortKey: "updated_at" as const, sourceKinds: ROOT_KINDS, modelProviders: [], limit: PAGE_SIZE };
  let cursor: string | null = null;
  do {
    const page: { data: Thread[]; nextCursor: string | null } = await rpc.request("thread/list", {
      ...query,
      ...filter,
      cursor,
    });
    yield* page.data;
    cursor = page.nextCursor;
  } while (cursor);
}

const rowOf = ({ id, updatedAt, status, source, model, name, preview }: Thread): string[] => [
  id,
  `${ageOf(updatedAt * 1000)} ago`,
  status.type,
  sourceKindOf(source),
  oneLine(model, 24),
  oneLine(name ?? spawnOriginOf(source)?.agent_path ?? preview, 60),
];

/** `heddle threads`. */
export async function runThreads(flags: ThreadsFlags): Promise<void> {
  const { search: searchTerm, archived, subagents, json } = flags;
  const limit = flags.limit === "all" ? Number.POSITIVE_INFINITY : Number(flags.limit);
  if (!/^(all|[1-9]\d*)$/.test(flags.limit)) throw invalidRequest("--limit must be a number above 0, or all.");
  const rows: string[][] = [];
  await withServer(flags, async (rpc) => {
    let shown = 0;
    const sourceKinds = subagents ? SourceKind.options : ROOT_KINDS;
    for await (const thread of recentThreads(rpc, { searchTerm, archived, sourceKinds })) {
      if (shown++ === limit) return console.error(`These are the newest ${limit}. For the rest, add --limit all.`);
      if (json) process.stdout.write(printableJsonLine(thread));
      else rows.push(rowOf(thread));
    }
    if (shown === 0) console.error("No threads.");
  });
  if (rows.length > 0)
    process.stdout.write(columns([["ID", "UPDATED", "STATUS", "SOURCE", "MODEL", "TITLE"], ...rows]));
}
