// A patch from its text to the disk: its plan, its approval, its item and the turn's diff.
import type { Environment } from "../../environment/environment.ts";
import { HeddleError, invalidRequest } from "../../protocol/errors.ts";
import type { Item } from "../../protocol/items.ts";
import { inOrder } from "../../support/in-order.ts";
import { findMask } from "../secrets.ts";
import type { ToolContext } from "../tool.ts";
import type { ApprovalRequest } from "../types.ts";
import { mayAsk, needsApproval } from "../workspace/approvals.ts";
import { changesOf } from "./diffs.ts";
import { parsePatch, type Section } from "./parse-patch.ts";
import { type PatchPlan, planPatch } from "./plan-patch.ts";
import { TurnDiff } from "./turn-diff.ts";

const LETTERS = { add: "A", update: "M", delete: "D" };
/** How often a patch is planned afresh because something else has changed one of its files. */
const MAX_ATTEMPTS = 10;

/** Each session's, for its running turn. The old contents of files are let go with the turn. */
const turnDiffs = new WeakMap<ToolContext["commands"], TurnDiff>();

function turnDiffOf({ commands, notify, beforeTurnEnds }: ToolContext, root: string): TurnDiff {
  return turnDiffs.getOrInsertComputed(commands, () => {
    const turnDiff = new TurnDiff(root, (diff) => notify("turn/diff/updated", { diff }));
    beforeTurnEnds(() => {
      turnDiff.flush();
      turnDiffs.delete(commands);
    });
    return turnDiff;
  });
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

async function breachOf(paths: string[], environment: Environment): Promise<string | null> {
  const outside: string[] = [];
  for (const path of paths) if ((await environment.access(path)) !== "write") outside.push(path);
  return outside.length > 0 ? `the sandbox does not allow writing ${outside.join(", ")}` : null;
}

export async function runPatch(
  patch: string,
  cwd: string,
  environment: Environment,
  context: ToolContext,
): Promise<string> {
  const { signal } = context;
  const sections = parsePatch(patch);
  const masked = patch.includes("[masked ") ? findMask(patch, await environment.secrets()) : undefined;
  if (masked) {
    throw invalidRequest(
      `The patch holds [masked ${masked.name}], which stands for a secret and is in no file. Leave those lines out.`,
    );
  }
  const root = await environment.realPath(environment.cwd);
  const planNow = (): Promise<PatchPlan> =>
    planPatch(sections, cwd, environment, { signal, mayAsk: mayAsk(context.config.settings.approvalPolicy) });

  /** The files may have changed since `proposed`, and any consent covers only the paths that it showed. */
  const write = async (proposed: PatchPlan, item: Item<"fileChange">, approved: boolean): Promise<string> => {
    try {
      for (let [plan, attempt] = [proposed, 1]; attempt <= MAX_ATTEMPTS; attempt++) {
        if (approved || attempt > 1) plan = await planNow();
        const unseen = plan.files.keys().find((path) => !proposed.files.has(path));
        if (unseen)
          throw invalidRequest(`The patch now leads to ${unseen}, which was not approved. Nothing was changed.`);
        signal.throwIfAborted();
        const changes = Array.from(plan.files, ([path, transition]) => ({ path, ...transition }));
        if (!(await environment.write(changes, { approved }))) continue;
        context.completeItem({ ...item, status: "completed" });
        if (!signal.aborted) turnDiffOf(context, root).add(plan, patch.length);
        return summaryOf(sections);
      }
      throw new HeddleError(
        "limit_reached",
        "Something else keeps changing the patch's files, so nothing was changed.",
      );
    } catch (error) {
      context.completeItem({ ...item, status: "failed" });
      throw error;
    }
  };

  // Patches in one workspace apply in the order of their calls. One that waits for approval holds up no other.
  const outcome = await inOrder(`patch ${root}`, async () => {
    const plan = await planNow();
    const paths = [...plan.files.keys()];
    const breach = await breachOf(paths, environment);
    const asks = needsApproval(context.config.settings.approvalPolicy, breach) && paths.length > 0;
    const changes = await changesOf(plan);
    const item: Item<"fileChange"> = { type: "fileChange", id: context.callId, changes, status: "inProgress" };
    context.startItem(item);
    return asks ? { plan, item, approval: approvalFor(patch, paths, breach) } : write(plan, item, false);
  });
  if (typeof outcome === "string") return outcome;
  const { plan, item, approval } = outcome;
  if (await context.approve(approval)) return inOrder(`patch ${root}`, () => write(plan, item, true));
  context.completeItem({ ...item, status: "declined" });
  return "The patch was rejected by the user or reviewer, and nothing was changed.";
}
