// What the command line of `heddle exec` asks for, as the parameters of requests.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import * as z from "zod";
import { parseOverrides } from "../../config/config-file.ts";
import { isTable } from "../../config/tables.ts";
import { invalidRequest, messageOf } from "../../protocol/errors.ts";
import type { SandboxMode } from "../../protocol/sandbox-mode.ts";
import type { ParamsOf } from "../../server/methods.ts";
import type { ConfigFlags } from "../channel.ts";

export interface ExecFlags extends ConfigFlags {
  model?: string;
  oss?: boolean;
  localProvider?: string;
  approveForMe?: boolean;
  sandbox?: SandboxMode;
  dangerouslyBypassApprovalsAndSandbox?: boolean;
  cd?: string;
  addDir?: string[];
  worktree?: boolean;
  base?: string;
  setup?: string;
  image?: string[];
  skipGitRepoCheck?: boolean;
  ephemeral?: boolean;
  threadSource?: string;
  maxSteps?: string;
  timeout?: string;
  maxCostUsd?: string;
  cyberAccessProgram?: string;
  outputSchema?: string;
  outputLastMessage?: string;
  color?: "always" | "never" | "auto";
  json?: boolean;
  experimentalJson?: boolean;
}

export type TurnRequest = Omit<ParamsOf<"turn/start">, "threadId">;

/** The most that the longest prompt a turn accepts can take in UTF-8. */
const MAX_STDIN_BYTES = 4 << 20;

export function existing(kind: "file" | "folder", path: string): string {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found || found.isDirectory() !== (kind === "folder")) throw invalidRequest(`There is no ${kind} at ${path}.`);
  return resolve(path);
}

async function* limitedStdin(): AsyncGenerator<Buffer> {
  let bytes = 0;
  for await (const chunk of process.stdin) {
    bytes += chunk.length;
    if (bytes > MAX_STDIN_BYTES) throw invalidRequest("Stdin holds over 4 MB. Put it in a file for the agent to read.");
    yield chunk;
  }
}

async function readStdin(): Promise<string> {
  // A caller may hold the pipe open by accident, so a message says that Heddle is waiting for it.
  const notice = setTimeout(() => console.error("Reading stdin until it ends..."), process.stdin.isTTY ? 0 : 1000);
  const bytes = await buffer(limitedStdin()).finally(() => clearTimeout(notice));
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalidRequest("Stdin is not UTF-8 text. Convert it, as with `iconv -t UTF-8`.");
  }
}

/** With no argument, or `-`, the prompt is stdin. Beside an argument, piped input is appended to a first prompt. */
async function promptOf(argument: string | undefined, isFirst: boolean): Promise<string> {
  if (argument === undefined && process.stdin.isTTY) return "";
  if (argument === undefined || argument === "-") return readStdin();
  const piped = isFirst && !process.stdin.isTTY ? await readStdin() : "";
  return piped.trim() ? `${argument}\n\n<stdin>\n${piped.replace(/\n$/, "")}\n</stdin>` : argument;
}

function schemaIn(path: string): Record<string, unknown> {
  try {
    const { data } = z.record(z.string(), z.unknown()).safeParse(JSON.parse(readFileSync(path, "utf8").trim()));
    if (!data) throw new Error("it must hold a JSON object");
    return data;
  } catch (error) {
    throw invalidRequest(`Cannot read the output schema ${path}: ${messageOf(error)}`);
  }
}

const LIMIT_FLAGS = [
  ["maxSteps", "--max-steps", "heddle.max_steps"],
  ["timeout", "--timeout", "heddle.turn_timeout_secs"],
  ["maxCostUsd", "--max-cost-usd", "heddle.agents.max_cost_usd"],
] as const;

/** The limits hold for this process alone, and are not stored with the thread. */
export function limitOverridesOf(flags: ExecFlags): string[] {
  return LIMIT_FLAGS.flatMap(([name, flag, key]) => {
    if (flags[name] === undefined) return [];
    if (!(Number(flags[name]) > 0)) throw invalidRequest(`${flag} must be a positive number, not "${flags[name]}".`);
    return `${key}=${Number(flags[name])}`;
  });
}

/** Null asks for a turn that was cut short to go on. */
export async function turnRequestOf(
  flags: ExecFlags,
  prompt: string | undefined,
  isFirst: boolean,
): Promise<TurnRequest | null> {
  const outputSchema = flags.outputSchema === undefined ? null : schemaIn(flags.outputSchema);
  const images = (flags.image ?? []).map((path) => ({ type: "localImage" as const, path: existing("file", path) }));
  const text = await promptOf(prompt, isFirst);
  if (!text.trim() && !isFirst && !outputSchema && images.length === 0) return null;
  if (!text.trim()) throw invalidRequest("There is no prompt. Give one as an argument, or on stdin.");
  return { input: [...images, { type: "text", text }], outputSchema };
}

export function settingsOf(flags: ExecFlags, cwd: string): ParamsOf<"thread/start"> {
  const bypass = flags.dangerouslyBypassApprovalsAndSandbox;
  return {
    model: flags.model,
    modelProvider: flags.oss ? (flags.localProvider ?? "ollama") : undefined,
    sandbox: bypass ? "danger-full-access" : flags.sandbox,
    approvalPolicy: bypass ? "never" : undefined,
    ...(flags.approveForMe && {
      sandbox: "workspace-write",
      approvalPolicy: "on-request",
      approvalsReviewer: "auto_review",
    }),
    runtimeWorkspaceRoots: flags.addDir && [cwd, ...flags.addDir.map((path) => existing("folder", path))],
  };
}

/**
 * Only overrides in the resume request change a stored thread's settings, and they are stored with it. So other
 * tables, such as providers with their keys, stay with this process.
 */
export function resumeOverridesOf({ config = [], profile }: ExecFlags): Record<string, unknown> {
  const all = Object.entries({ ...parseOverrides(config), ...(profile && { profile }) });
  return Object.fromEntries(all.filter(([key, value]) => !isTable(value) || key === "sandbox_workspace_write"));
}
