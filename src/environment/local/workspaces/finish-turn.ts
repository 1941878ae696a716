// What becomes of a workspace's files when its agent ends a turn.
import type { ThreadIdentity } from "../../../protocol/thread.ts";
import { convertLinkedWorktree } from "./linked-worktree.ts";
import { type Host, Workspace } from "./workspace.ts";

const MAX_SUBJECT_LENGTH = 72;
const MIN_SUBJECT_WORDS = 2;

/** The first sentence of an answer in prose. One that says nothing, such as "Done.", is passed over. */
export function subjectOf(answer: string): string | undefined {
  if (/^\s*([[{"]|```)/.test(answer)) return undefined;
  const sentences = answer.slice(0, 1000).split(/\n|(?<=[.!])\s/);
  const subject = sentences
    .map((sentence) => sentence.replace(/^[\s#*>-]+|[\s.!:]+$|\*\*|\p{Cc}/gu, ""))
    .find((sentence) => sentence.split(" ").length >= MIN_SUBJECT_WORDS && !/^all done$/i.test(sentence));
  if (!subject || subject.length <= MAX_SUBJECT_LENGTH) return subject;
  return `${subject.slice(0, MAX_SUBJECT_LENGTH).replace(/\s+\S*$/, "")}…`.toWellFormed();
}

/** Commits what the agent left, and returns the branch that has its work; null if it has changed nothing. */
export async function saveWork(
  host: Host,
  { id, agent }: Pick<ThreadIdentity, "id" | "agent">,
  answer: string,
): Promise<string | null> {
  if (agent?.worktree) await convertLinkedWorktree(host, id, agent.worktree);
  return Workspace.use(host, id, async (workspace): Promise<string | null> => {
    if (workspace.hasFiles) await workspace.save(subjectOf(answer));
    const [top] = workspace.manifest.repositories;
    return (await workspace.differs(top, "base")) ? top.branch : null;
  });
}
