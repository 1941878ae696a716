// What a client chooses for a thread. All of it is stored, so resume and fork keep every setting.
import * as z from "zod";
import type { DynamicTool } from "./dynamic-tools.ts";
import { SandboxMode } from "./sandbox-mode.ts";
import type { SandboxRules } from "./sandbox-rules.ts";

export const AbsolutePath = z.string().refine((path) => path.startsWith("/"), "must be an absolute path");

export const SandboxPolicy = z.discriminatedUnion("type", [
  z.object({ type: z.literal("dangerFullAccess") }),
  z.object({ type: z.literal("readOnly"), networkAccess: z.boolean().default(false) }),
  z.object({
    type: z.literal("externalSandbox"),
    networkAccess: z.enum(["restricted", "enabled"]).default("restricted"),
  }),
  z.object({
    type: z.literal("workspaceWrite"),
    /** Writable besides the thread's cwd and workspace roots. */
    writableRoots: z.array(AbsolutePath).default([]),
    networkAccess: z.boolean().default(false),
    excludeTmpdirEnvVar: z.boolean().default(false),
    excludeSlashTmp: z.boolean().default(false),
  }),
]);
export type SandboxPolicy = z.output<typeof SandboxPolicy>;

export const ApprovalPolicy = z.union([
  z.enum(["untrusted", "on-request", "never"]),
  z.object({
    granular: z.object({
      sandbox_approval: z.boolean(),
      rules: z.boolean(),
      skill_approval: z.boolean().default(false),
      request_permissions: z.boolean().default(false),
      mcp_elicitations: z.boolean(),
    }),
  }),
]);
export type ApprovalPolicy = z.output<typeof ApprovalPolicy>;

export const ApprovalsReviewer = z.enum(["user", "auto_review", "guardian_subagent"]);
export type ApprovalsReviewer = z.output<typeof ApprovalsReviewer>;

export const ReasoningSummary = z.enum(["auto", "concise", "detailed", "none"]);
export type ReasoningSummary = z.output<typeof ReasoningSummary>;

export interface Environment {
  environmentId: string;
  cwd: string;
  runtimeWorkspaceRoots: string[];
}

export const CapabilityRoot = z.object({
  id: z.string(),
  location: z.object({ type: z.literal("environment"), environmentId: z.string(), path: z.string() }),
});
export type CapabilityRoot = z.output<typeof CapabilityRoot>;

export interface ThreadSettings {
  model: string;
  modelProvider: string;
  /** "default" means that the client cleared the configured tier: nothing is sent to the model. */
  serviceTier: string | null;
  effort: string | null;
  summary: ReasoningSummary | null;
  cwd: string;
  workspaceRoots: string[];
  /** Empty means no commands and no files. */
  environments: Environment[];
  approvalPolicy: ApprovalPolicy;
  approvalsReviewer: ApprovalsReviewer;
  sandbox: SandboxPolicy;
  /** It holds whenever `sandbox` is one of Heddle's. */
  sandboxRules?: SandboxRules;
  permissionProfile: { id: string; extends: string | null } | null;
  /** Null selects Heddle's own. */
  baseInstructions: string | null;
  developerInstructions: string | null;
  dynamicTools: DynamicTool[];
  capabilityRoots: CapabilityRoot[];
  /** The thread's `config` overrides, as nested tables. */
  configOverrides: Record<string, unknown>;
}

/** A client's wishes at a start, resume, fork or turn. An absent or null field keeps what the thread has. */
export const SettingsRequest = z.object({
  model: z.string().nullish(),
  modelProvider: z.string().nullish(),
  allowProviderModelFallback: z.boolean().nullish(),
  /** Here alone null differs from absent: it clears the tier. */
  serviceTier: z.string().nullish(),
  effort: z.string().nullish(),
  summary: ReasoningSummary.nullish(),
  cwd: z.string().nullish(),
  runtimeWorkspaceRoots: z.array(AbsolutePath).nullish(),
  environments: z
    .array(
      z.object({
        environmentId: z.string(),
        /** By default the thread's own, with the roots that it has. */
        cwd: AbsolutePath.optional(),
        runtimeWorkspaceRoots: z.array(AbsolutePath).nullish(),
      }),
    )
    .nullish(),
  approvalPolicy: ApprovalPolicy.nullish(),
  approvalsReviewer: ApprovalsReviewer.nullish(),
  sandbox: SandboxMode.nullish(),
  sandboxPolicy: SandboxPolicy.nullish(),
  permissions: z.string().nullish(),
  config: z.record(z.string(), z.unknown()).nullish(),
  baseInstructions: z.string().nullish(),
  developerInstructions: z.string().nullish(),
  selectedCapabilityRoots: z.array(CapabilityRoot).nullish(),
});
export type SettingsRequest = z.output<typeof SettingsRequest> & { dynamicTools?: DynamicTool[] | null };
