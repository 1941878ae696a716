import { existsSync } from "node:fs";
import type { RpcClient } from "../../client/rpc-client.ts";
import { foldersFromRoot } from "../../config/repository.ts";
import { invalidRequest, noRolloutFound } from "../../protocol/errors.ts";
import { type Thread, ThreadId } from "../../protocol/thread.ts";
import { TrackedReads } from "../../support/tracked-reads.ts";
import { recentThreads } from "../threads.ts";
import { type ExecFlags, resumeOverridesOf, settingsOf } from "./flags.ts";
import type { OpenedThread } from "./report.ts";

/** A thread's id or name; or the newest thread, of this folder unless `all`. */
export type ResumeTarget = { name: string } | { all: boolean };

function requireRepository(cwd: string, flags: ExecFlags): void {
  if (flags.skipGitRepoCheck || flags.dangerouslyBypassApprovalsAndSandbox) return;
  if (foldersFromRoot(new TrackedReads(), cwd, [".git"])) return;
  throw invalidRequest(
    `${cwd} is not in a git repository, so changes could not be undone. To work there, add --skip-git-repo-check.`,
  );
}

async function findThread(rpc: RpcClient, target: ResumeTarget, cwd: string): Promise<Thread> {
  if ("all" in target) {
    for await (const thread of recentThreads(rpc, { cwd: target.all ? null : cwd, limit: 1 })) return thread;
    throw invalidRequest(`There is no thread to resume${target.all ? "" : ` in ${cwd}. For any folder's, add --all`}.`);
  }
  const { name } = target;
  if (ThreadId.safeParse(name).success) {
    const { thread } = await rpc.request("thread/read", { threadId: name }).catch((error) => {
      throw error.code === "thread_not_found" ? noRolloutFound(name) : error;
    });
    return thread;
  }
  for await (const thread of recentThreads(rpc, { searchTerm: name })) if (thread.name === name) return thread;
  throw invalidRequest(`No thread has the id or name "${name}". \`heddle threads\` lists them.`);
}

/** `cwd` is the server's own folder. A start omits it, since passing it would mark the project as trusted. */
export async function startThread(rpc: RpcClient, flags: ExecFlags, cwd: string): Promise<OpenedThread> {
  requireRepository(cwd, flags);
  const { ephemeral, threadSource, worktree, base, setup } = flags;
  if (!worktree && (base || setup)) throw invalidRequest("--base and --setup need --worktree.");
  const workspace = worktree ? "worktree" : undefined;
  const opened = await rpc.request("thread/start", {
    ...settingsOf(flags, cwd),
    ephemeral,
    threadSource,
    workspace,
    base,
    setup,
  });
  const { id } = opened.thread;
  if (worktree && ephemeral) console.error(`Its work will be on the git branch heddle/root-${id.slice(-12)}`);
  else if (worktree) console.error(`To review or take its work, run: heddle workspace diff|merge|close ${id}`);
  return opened;
}

/** The thread keeps its folder and every other setting that the flags leave alone. */
export async function resumeThread(
  rpc: RpcClient,
  flags: ExecFlags,
  here: string,
  target: ResumeTarget,
): Promise<OpenedThread> {
  if (flags.worktree || flags.base || flags.setup)
    throw invalidRequest("--worktree, --base and --setup are for a new thread. A resumed one keeps its workspace.");
  const thread = await findThread(rpc, target, here);
  const cwd = flags.cd ? here : thread.cwd;
  if (!existsSync(cwd))
    throw invalidRequest(`The thread's folder ${cwd} is gone, as a closed workspace's is. Give it another with -C.`);
  requireRepository(cwd, flags);
  const params = {
    ...settingsOf(flags, cwd),
    threadId: thread.id,
    cwd: flags.cd && cwd,
    config: resumeOverridesOf(flags),
    excludeTurns: true,
  };
  // An ephemeral run must not change the stored thread, so it continues in a fork.
  return flags.ephemeral
    ? rpc.request("thread/fork", { ...params, ephemeral: true })
    : rpc.request("thread/resume", params);
}
