// One thread's commands, patches, images and plan.
import { resolve } from "node:path";
import type { Launcher } from "../../environment/local/process/launcher.ts";
import { realPathOf } from "../../environment/local/sandbox/paths.ts";
import { Policy, workingFolderOf } from "../../environment/local/sandbox/policy.ts";
import { RootPins } from "../../environment/local/sandbox/root-pins.ts";
import { invalidRequest } from "../../protocol/errors.ts";
import type { CallItem, ToolOutput } from "../../protocol/model-items.ts";
import { parseArguments } from "../arguments.ts";
import { patchInCommand } from "../patch/heredoc.ts";
import type { CallContext, ToolSet } from "../types.ts";
import { ExecArguments, ImageArguments, PatchArguments, PlanArguments, StdinArguments } from "./arguments.ts";
import type { CommandSession } from "./command-session.ts";
import { Commands } from "./commands.ts";
import { imageAt } from "./image.ts";

export { readImage } from "./image.ts";

function updatePlan(call: CallItem, context: CallContext): string {
  const { explanation = null, plan } = parseArguments(call, PlanArguments);
  const steps = plan.map(({ step, status }) => ({ step, status: status === "in_progress" ? "inProgress" : status }));
  context.notify("turn/plan/updated", { explanation, plan: steps });
  return "Plan updated";
}

export class WorkspaceTools implements ToolSet {
  readonly #commands: Commands;
  readonly #pins = new RootPins();

  constructor(launcher: Launcher) {
    this.#commands = new Commands(launcher);
  }

  get hasLiveProcess(): boolean {
    return this.#commands.hasLiveProcess;
  }

  get liveCommands(): CommandSession[] {
    return this.#commands.live;
  }

  /** Ends every command, with whatever earlier ones left running. New ones can still be started. */
  endProcesses(): Promise<void> {
    return this.#commands.endAll();
  }

  async run(call: CallItem, context: CallContext): Promise<ToolOutput> {
    context.signal.throwIfAborted();
    if (call.name === "update_plan") return updatePlan(call, context);
    const { settings } = context.config;
    if (settings.environments.length === 0) {
      throw invalidRequest(`${call.name} is unavailable: this thread has no environment, so no commands and no files.`);
    }
    switch (call.name) {
      case "exec_command":
        return this.#exec(call, context);
      case "write_stdin":
        return this.#commands.writeStdin(parseArguments(call, StdinArguments), context);
      case "apply_patch":
        return this.#patch(
          call.call_id,
          parseArguments(call, PatchArguments).input,
          workingFolderOf(settings),
          context,
        );
      case "view_image":
        return this.#viewImage(call, context);
      default:
        throw invalidRequest(`There is no tool named ${call.name}.`);
    }
  }

  #exec(call: CallItem, context: CallContext): Promise<string> {
    const args = parseArguments(call, ExecArguments);
    const cwd = resolve(workingFolderOf(context.config.settings), args.workdir ?? ".");
    const heredoc = patchInCommand(args.cmd);
    if (heredoc) return this.#patch(call.call_id, heredoc.patch, resolve(cwd, heredoc.folder), context);
    return this.#commands.exec(call.call_id, args, cwd, () => this.#policyOf(context), context);
  }

  async #patch(callId: string, patch: string, cwd: string, context: CallContext): Promise<string> {
    const { applyPatch } = await import("./apply-patch.ts");
    return applyPatch({ callId, patch, cwd }, this.#policyOf(context), context);
  }

  #viewImage(call: CallItem, context: CallContext): ToolOutput {
    const path = resolve(workingFolderOf(context.config.settings), parseArguments(call, ImageArguments).path);
    const realPath = realPathOf(path);
    if (!this.#policyOf(context).canRead(realPath)) throw invalidRequest(`The sandbox hides ${path}.`);
    const image_url = imageAt(realPath);
    const item = { type: "imageView", id: call.call_id, path } as const;
    context.startItem(item);
    context.completeItem(item);
    return [{ type: "input_image", image_url }];
  }

  #policyOf({ home, config, thread }: CallContext): Policy {
    const resolveRoot = (root: string): string => this.#pins.resolve(root, thread.agent !== null);
    return new Policy({ home, settings: config.settings, worktree: thread.agent?.worktree, resolveRoot });
  }
}
