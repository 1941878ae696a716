// The options of every call of the library. One that is unknown or malformed throws, and is named.
import * as z from "zod";
import { describeIssues, invalidParams } from "../protocol/errors.ts";
import { Key } from "../protocol/jobs.ts";
import { BUILT_IN_TOOLS } from "../protocol/runtime.ts";
import { SandboxMode } from "../protocol/sandbox-mode.ts";
import { ApprovalPolicy } from "../protocol/settings.ts";

const any = z.unknown();
const text = z.string();
const positive = z.int().positive();
const table = z.record(text, any);
const callback = z.custom((value) => typeof value === "function", "must be a function");

const run = { signal: z.instanceof(AbortSignal), approve: callback, context: any };
const place = { cwd: text, sandbox: SandboxMode };
const workspace = { workspace: z.enum(["shared", "worktree"]), base: text, setup: text };
const turnLimits = { maxSteps: positive, timeoutMs: z.number().positive() };
const root = {
  ...run,
  ...place,
  ...turnLimits,
  approvalPolicy: ApprovalPolicy,
  config: table,
  maxCostUsd: z.number().nonnegative(),
};
const keyed = { key: Key, retries: z.int().nonnegative() };
const spawn = { ...run, ...place, ...workspace, ...turnLimits, ...keyed, name: text, tokenBudget: positive };

const FIELDS = {
  openHeddle: { home: text, cwd: text, config: table, profile: text, tracer: any },
  connect: { token: text, home: text },
  dashboard: { port: z.int(), token: text },
  agent: {
    instructions: text,
    tools: table,
    builtInTools: z.array(z.enum(BUILT_IN_TOOLS)),
    mcpServers: z.record(text, table),
    output: any,
    model: text,
    modelProvider: text,
    effort: text,
    sandbox: SandboxMode,
    checkInput: callback,
    checkCall: callback,
    checkOutput: callback,
  },
  tool: { description: text, input: any, run: callback, needsApproval: z.union([z.boolean(), callback]) },
  start: { ...root, ...workspace },
  resume: root,
  fork: { ...root, lastTurnId: text },
  job: { ...root, maxRunning: positive },
  "job.spawn": spawn,
  spawn: { ...spawn, inheritHistory: z.boolean() },
  followUp: run,
} satisfies Record<string, z.ZodRawShape>;

const schemas = new Map<string, z.ZodType>();

export function checkOptions(call: keyof typeof FIELDS, options: object): void {
  const fields = FIELDS[call];
  if (!schemas.has(call)) schemas.set(call, z.strictObject(fields).partial());
  const error = schemas.get(call)?.safeParse({ ...options }).error;
  if (!error) return;
  const unknown = error.issues.flatMap((issue) => (issue.code === "unrecognized_keys" ? issue.keys : []));
  throw invalidParams(
    unknown.length > 0
      ? `${call}() has no option ${unknown.join(" or ")}. It takes ${Object.keys(fields).join(", ")}.`
      : `${call}() was given a bad option: ${describeIssues(error)}`,
  );
}
