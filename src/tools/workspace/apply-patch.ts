import { realPathOf } from "../../environment/local/sandbox/paths.ts";
import { type Policy, workingFolderOf } from "../../environment/local/sandbox/policy.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import type { Item } from "../../protocol/items.ts";
import { changesOf, TurnDiff } from "../patch/diffs.ts";
import { parsePatch, type Section } from "../patch/parse-patch.ts";
import { type PatchPlan, planPatch } from "../patch/plan-patch.ts";
import { writePatch } from "../patch/write-patch.ts";
import type { ApprovalRequest, CallContext } from "../types.ts";
import { needsApproval } from "./approvals.ts";

export interface PatchCall {
  callId: string;
  patch: string;
  cwd: string;
}

const LETTERS = { add: "A", update: "M", delete: "D" };

/** Keyed on the turn's signal, so that the old contents of files are let go with the turn. */
const turnDiffs = new WeakMap<AbortSignal, TurnDiff>();

function reportDiff(plan: PatchPlan, context: CallContext): void {
  const { signal, turnId, config } = context;
  const known = turnDiffs.get(signal);
  const turnDiff =
    known?.turnId === turnId ? known : new TurnDiff(turnId, realPathOf(workingFolderOf(config.settings)));
  turnDiffs.set(signal, turnDiff);
  context.notify("turn/diff/updated", { diff: turnDiff.add(plan) });
}

function approvalFor(patch: string, paths: string[], breach: string | null): ApprovalRequest {
  return {
    method: "item/fileChange/requestApproval",
    params: { reason: breach, grantRoot: null },
    action: `Change ${paths.join(", ")} with this patch:\n${patch}`,
    keys: paths.map((path) => JSON.stringify(["patch", path])),
  };
}

function summaryOf(sections: Section[]): string {
  const lines = sections.map(
    (section) => `${LETTERS[section.type]} ${(section.type === "update" && section.moveTo) || section.path}\n`,
  );
  return `Success. The patch changed these files:\n${lines.join("")}`;
}

export async function applyPatch(
  { callId, patch, cwd }: PatchCall,
  policy: Policy,
  context: CallContext,
): Promise<string> {
  const sections = parsePatch(patch);
  const planNow = (): PatchPlan => planPatch(sections, cwd, (path) => policy.canRead(path));
  const proposed = planNow();
  const paths = [...proposed.files.keys()];
  const outside = paths.filter((path) => !policy.canWrite(path));
  const breach = outside.length > 0 ? `the sandbox does not allow writing ${outside.join(", ")}` : null;
  const asks = needsApproval(context.config.settings.approvalPolicy, breach) && paths.length > 0;

  const item: Item<"fileChange"> = {
    type: "fileChange",
    id: callId,
    changes: changesOf(proposed),
    status: "inProgress",
  };
  context.startItem(item);
  if (asks && !(await context.approve(approvalFor(patch, paths, breach)))) {
    context.completeItem({ ...item, status: "declined" });
    return "The patch was rejected by the user or reviewer, and nothing was changed.";
  }
  let plan = proposed;
  try {
    context.signal.throwIfAborted();
    // The files may have changed during an approval, and the consent covers only the paths that were shown.
    if (asks) plan = planNow();
    const unseen = [...plan.files.keys()].find((path) => !proposed.files.has(path));
    if (unseen) throw invalidRequest(`The patch now leads to ${unseen}, which was not approved. Nothing was changed.`);
    writePatch(plan);
  } catch (error) {
    context.completeItem({ ...item, status: "failed" });
    throw error;
  }
  context.completeItem({ ...item, status: "completed" });
  reportDiff(plan, context);
  return summaryOf(sections);
}
