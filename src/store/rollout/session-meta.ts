// A rollout's first line, which identifies its thread.
import * as z from "zod";
import { DEFAULT_MODEL } from "../../model/catalogue/listed-models.ts";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import { AbsolutePath, CapabilityRoot } from "../../protocol/settings.ts";
import { HistoryMode, type SessionSource, spawnOriginOf, ThreadId, type ThreadRecord } from "../../protocol/thread.ts";
import { CODEX_VERSION } from "../../protocol/version.ts";
import { ExactRecord, Time } from "./exact.ts";
import { type Line, rolloutLines, unreadable } from "./lines.ts";
import { portable } from "./portable.ts";
import { READ_ONLY, workplaceAt } from "./settings.ts";

const text = z.string();
const maybeText = text.nullable().default(null);

const Spawn = z
  .object({
    parent_thread_id: ThreadId,
    depth: z.int(),
    agent_path: maybeText,
    agent_nickname: maybeText,
    agent_role: maybeText,
  })
  // Codex's older subagents have no path.
  .transform((spawn) => ({ ...spawn, agent_path: spawn.agent_path ?? "" }));

const SubAgent = z.union([
  z.enum(["review", "compact"]),
  z.object({ thread_spawn: Spawn }),
  z.object({ other: text }),
  text.transform((other) => ({ other })),
]);

const Source: z.ZodType<SessionSource> = z
  .union([
    z.enum(["cli", "vscode", "exec"]),
    z.literal("mcp").transform(() => "appServer" as const),
    z.object({ custom: text }),
    z.object({ subagent: SubAgent }).transform(({ subagent }) => ({ subAgent: subagent })),
  ])
  .or(z.unknown().transform(() => "unknown" as const));

const Meta = z.object({
  id: ThreadId,
  session_id: ThreadId.nullish(),
  forked_from_id: ThreadId.nullish(),
  timestamp: text.transform(Date.parse).pipe(Time),
  cwd: AbsolutePath,
  runtime_workspace_roots: z.array(AbsolutePath).nullish(),
  originator: text.default("unknown"),
  source: Source.default("vscode"),
  thread_source: maybeText,
  model_provider: maybeText,
  base_instructions: z.object({ text, provenance: z.object({ type: text }).nullish() }).nullish(),
  dynamic_tools: z.array(DynamicTool).nullish(),
  selected_capability_roots: z.array(CapabilityRoot).nullish(),
  history_mode: HistoryMode.default("legacy"),
  history_base: z.object({ thread_id: ThreadId, end_ordinal_exclusive: z.int() }).nullish(),
  subagent_history_start_ordinal: z.int().nullish(),
  git: z.object({ commit_hash: maybeText, branch: maybeText, repository_url: maybeText }).nullish(),
});

export interface RolloutHead {
  path: string;
  /** The thread as it began. Later lines change its settings and times. */
  record: ThreadRecord;
  /** The file whose lines come first, up to an ordinal. A revert's file has an id of its own. */
  base: { fileId: string; endOrdinal: number } | null;
  /** A subagent's lines before this ordinal are its parent's, of which only the model's side counts. */
  ownFromOrdinal: number;
}

function headOf(path: string, line: Line): RolloutHead {
  if (line.type !== "session_meta") throw new Error("a rollout must begin with a session_meta line");
  const meta = Meta.parse(line.payload);
  const { id, timestamp, git, base_instructions: instructions, history_base: base } = meta;
  const origin = spawnOriginOf(meta.source);
  if (origin) origin.agent_path ||= `/root/agent_${id.replaceAll("-", "")}`;
  const record: ThreadRecord = {
    id,
    sessionId: meta.session_id ?? origin?.parent_thread_id ?? id,
    forkedFromId: meta.forked_from_id ?? null,
    ephemeral: false,
    source: meta.source,
    threadSource: meta.thread_source,
    originator: meta.originator,
    historyMode: meta.history_mode,
    createdAtMs: timestamp,
    updatedAtMs: timestamp,
    recencyAtMs: timestamp,
    agent: origin && { tokenBudget: null, outputSchema: null, worktree: null },
    name: null,
    preview: "",
    projectId: null,
    gitInfo: git ? { sha: git.commit_hash, branch: git.branch, originUrl: git.repository_url } : null,
    archived: false,
    usage: null,
    settings: {
      model: DEFAULT_MODEL,
      modelProvider: meta.model_provider ?? "openai",
      serviceTier: null,
      effort: null,
      summary: null,
      ...workplaceAt(meta.cwd, meta.runtime_workspace_roots ?? [meta.cwd]),
      approvalPolicy: "on-request",
      approvalsReviewer: "user",
      sandbox: READ_ONLY,
      permissionProfile: null,
      // Codex's stock instructions describe Codex's tools, so Heddle's own take their place.
      baseInstructions:
        instructions && (instructions.provenance?.type ?? "custom") === "custom" ? instructions.text : null,
      developerInstructions: null,
      dynamicTools: meta.dynamic_tools ?? [],
      capabilityRoots: meta.selected_capability_roots ?? [],
      configOverrides: {},
    },
    ...(line.heddle === undefined ? {} : ExactRecord.parse(line.heddle)),
  };
  return {
    path,
    record: portable(record),
    base: base ? { fileId: base.thread_id, endOrdinal: base.end_ordinal_exclusive } : null,
    ownFromOrdinal: meta.subagent_history_start_ordinal ?? 0,
  };
}

export async function readHead(path: string): Promise<RolloutHead> {
  for await (const { location, line } of rolloutLines(path)) {
    try {
      return headOf(path, line);
    } catch (error) {
      throw unreadable(location, error);
    }
  }
  throw unreadable(path, "it is empty");
}

const writeSource = (source: SessionSource): unknown =>
  source === "appServer"
    ? "mcp"
    : typeof source === "object" && "subAgent" in source
      ? { subagent: source.subAgent }
      : source;

/** Every export is paginated, because the legacy format has no place for commands and dynamic tool calls. */
export function writeHead(record: ThreadRecord): Line {
  const { settings, gitInfo, historyMode, name, preview, projectId, updatedAtMs, recencyAtMs, agent } = record;
  const origin = spawnOriginOf(record.source);
  const payload = {
    session_id: record.sessionId,
    id: record.id,
    forked_from_id: record.forkedFromId,
    parent_thread_id: origin?.parent_thread_id,
    timestamp: new Date(record.createdAtMs).toISOString(),
    cwd: settings.cwd,
    runtime_workspace_roots: settings.workspaceRoots,
    originator: record.originator,
    cli_version: CODEX_VERSION,
    source: writeSource(record.source),
    thread_source: record.threadSource,
    agent_nickname: origin?.agent_nickname,
    agent_role: origin?.agent_role,
    agent_path: origin?.agent_path,
    model_provider: settings.modelProvider,
    base_instructions:
      settings.baseInstructions === null ? null : { text: settings.baseInstructions, provenance: { type: "custom" } },
    dynamic_tools: settings.dynamicTools,
    selected_capability_roots: settings.capabilityRoots,
    history_mode: "paginated",
    git: gitInfo && { commit_hash: gitInfo.sha, branch: gitInfo.branch, repository_url: gitInfo.originUrl },
  };
  const heddle = { settings, historyMode, name, preview, projectId, updatedAtMs, recencyAtMs, agent };
  return { type: "session_meta", payload, heddle };
}
