// The `heddle` field of a line: what Codex's format cannot say exactly, in Heddle's own terms.
import * as z from "zod";
import { DynamicTool } from "../../protocol/dynamic-tools.ts";
import type { LogEntry } from "../../protocol/log.ts";
import { ModelItem } from "../../protocol/model-items.ts";
import { SandboxRules } from "../../protocol/sandbox-rules.ts";
import {
  AbsolutePath,
  ApprovalPolicy,
  ApprovalsReviewer,
  CapabilityRoot,
  ReasoningSummary,
  SandboxPolicy,
} from "../../protocol/settings.ts";
import { HistoryMode } from "../../protocol/thread.ts";

const text = z.string();
const maybeText = text.nullable();
const number = z.number();
const table = z.record(text, z.unknown());
/** Later times than this have no date, and so no rollout path. */
export const LATEST_MS = Date.UTC(9999, 0);
export const Time = z.int().min(0).max(LATEST_MS);

const Counts = z.looseObject({ totalTokens: number, inputTokens: number, outputTokens: number });

const Content = z.array(z.object({ type: text }));
const Item = z
  .looseObject({ type: text, id: text })
  .refine((item) => item.type !== "userMessage" || Content.safeParse(item.content).success)
  .refine((item) => item.type !== "agentMessage" || typeof item.text === "string");

const Annotation = z.discriminatedUnion("type", [
  z.object({ type: z.literal("withheld"), prompt: text, items: z.array(ModelItem) }),
  z.object({ type: z.literal("effort"), effort: text }),
  z.object({ type: z.enum(["unapproved", "mayRun"]), callId: text }),
  z.object({ type: z.enum(["checked", "refused", "spawned"]) }),
]);

const Entry = z.discriminatedUnion("kind", [
  z.looseObject({ kind: z.literal("turnStarted"), turnId: text, atMs: Time }),
  z.looseObject({
    kind: z.literal("turnEnded"),
    turnId: text,
    atMs: Time,
    status: z.enum(["completed", "interrupted", "failed"]),
    error: z.looseObject({ message: text }).nullable(),
  }),
  z.looseObject({ kind: z.literal("item"), turnId: text, item: Item }),
  z.looseObject({ kind: z.literal("model"), item: ModelItem }),
  z.looseObject({ kind: z.literal("context"), items: z.array(ModelItem), annotation: Annotation.optional() }),
  z.looseObject({ kind: z.literal("compacted") }),
  z.looseObject({
    kind: z.literal("usage"),
    turnId: text,
    usage: z.looseObject({ total: Counts, last: Counts }),
    spent: z.int(),
    counts: Counts.optional(),
    costUsd: z.number().nonnegative().optional(),
  }),
]);

/** Checks the fields that the store and a session rely on; the rest of an item is only shown. */
export const ExactEntries = z.array(Entry) as unknown as z.ZodType<LogEntry[]>;

const Settings = z.looseObject({
  model: text,
  modelProvider: text,
  serviceTier: maybeText,
  effort: maybeText,
  summary: ReasoningSummary.nullable(),
  cwd: AbsolutePath,
  workspaceRoots: z.array(AbsolutePath),
  environments: z.array(
    z.object({ environmentId: text, cwd: AbsolutePath, runtimeWorkspaceRoots: z.array(AbsolutePath) }),
  ),
  approvalPolicy: ApprovalPolicy,
  approvalsReviewer: ApprovalsReviewer,
  sandbox: SandboxPolicy,
  sandboxRules: SandboxRules.optional(),
  permissionProfile: z.object({ id: text, extends: maybeText }).nullable(),
  baseInstructions: maybeText,
  developerInstructions: maybeText,
  dynamicTools: z.array(DynamicTool),
  capabilityRoots: z.array(CapabilityRoot),
  configOverrides: table,
});

/** The parts of a thread's record that its first line does not otherwise hold. */
export const ExactRecord = z.object({
  settings: Settings,
  historyMode: HistoryMode,
  name: maybeText,
  preview: text,
  projectId: maybeText,
  updatedAtMs: Time,
  recencyAtMs: Time,
  agent: z
    .looseObject({
      tokenBudget: number.nullable(),
      outputSchema: table.nullable(),
      worktree: z.null().catch(null),
    })
    .nullable(),
});
