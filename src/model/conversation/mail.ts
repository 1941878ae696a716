// Messages between agents. Each is plain user text, which every provider can read and none takes for a developer's.

import type { AgentStatus } from "../../protocol/agents.ts";
import type { Mail } from "../../protocol/log.ts";
import { textMessage } from "../../protocol/model-items.ts";
import { spawnOriginOf, type ThreadIdentity } from "../../protocol/thread.ts";
import type { AddressedMail } from "../../store/store.ts";
import { uuid } from "../../support/uuid.ts";

export function composeMail(
  kind: "NEW_TASK" | "MESSAGE" | "FINAL_ANSWER",
  from: string,
  to: string,
  payload: string,
): Mail {
  const words = `Mail between agents: ${kind}\nTo: ${to}\nFrom: ${from}\n\n${payload}`;
  return { kind: "mail", id: uuid(), modelItems: [textMessage("user", words)], wakes: kind === "NEW_TASK" };
}

/** What a subagent's parent is told when a turn ends. Nothing after an interrupt, since whoever interrupted it knows. */
export function finalAnswer(thread: ThreadIdentity, status: AgentStatus, postscript = ""): AddressedMail | undefined {
  const origin = spawnOriginOf(thread.source);
  if (!origin || typeof status === "string" || thread.agent?.mailAnswers === false) return undefined;
  const path = origin.agent_path;
  const answer =
    "errored" in status ? `The agent failed: ${status.errored}` : (status.completed ?? "(It gave no answer.)");
  const mail = composeMail("FINAL_ANSWER", path, path.slice(0, path.lastIndexOf("/")), answer + postscript);
  return { to: origin.parent_thread_id, mail };
}
