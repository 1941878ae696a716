// Following one thread as a subscriber: its transcript, and the approvals that it and its descendants ask for.
import { useEffect, useState } from "react";
import type { RpcClient } from "../../../client/rpc-client.ts";
import type { AgentRow } from "../../../protocol/inspection.ts";
import type { Turn } from "../../../protocol/items.ts";
import type { Page } from "../../../protocol/paging.ts";
import { keepChannel, sleep } from "./channel.ts";
import { TranscriptBuilder, type TranscriptEntry } from "./transcript.ts";

export type ApprovalDecision = "accept" | "acceptForSession" | "decline";

export interface Approval {
  id: string;
  threadId: string;
  itemId: string | null;
  cwd: string | null;
  /** The command, or the question. A change to files has neither: it is among the entries. */
  action: string | null;
  reason: string | null;
  answer(decision: ApprovalDecision): void;
}

export interface ConversationState {
  entries: TranscriptEntry[];
  isPartial: boolean;
  approvals: Approval[];
  problem: string | null;
}

type Subject = Pick<AgentRow, "threadId" | "ephemeral"> & { isLoaded: boolean };

const LATEST_TURNS = { limit: 25, sortDirection: "desc", itemsView: "full" } as const;
/** The page waits this long before it subscribes, so that arrowing through the tree subscribes to nothing. */
const SETTLE_MS = 60;
/** Often enough to read as streaming. The page may share its machine with the agents, so it does not draw every frame. */
const REDRAW_MS = 125;

/** Looking at a thread that is not loaded does not load it. */
async function join(rpc: RpcClient, { threadId, ephemeral, isLoaded }: Subject): Promise<Page<Turn> | null> {
  if (ephemeral) return isLoaded ? rpc.request("heddle/inspect/attach", { threadId }).then(() => null) : null;
  if (!isLoaded) return rpc.request("thread/turns/list", { threadId, ...LATEST_TURNS });
  const joined = await rpc.request("thread/resume", { threadId, excludeTurns: true, initialTurnsPage: LATEST_TURNS });
  return joined.initialTurnsPage;
}

function approvalOf(rpc: RpcClient, id: string | number, method: string, params: object): Approval {
  const { threadId = "", itemId, cwd, command, message, reason, tool } = params as Partial<Record<string, string>>;
  const isQuestion = method === "mcpServer/elicitation/request";
  return {
    id: String(id),
    threadId,
    itemId: itemId ?? null,
    cwd: cwd ?? null,
    action:
      command ?? message ?? (tool ? `${tool} ${JSON.stringify((params as { arguments: unknown }).arguments)}` : null),
    reason: reason ?? null,
    answer: (decision) => rpc.send({ id, result: isQuestion ? { action: decision } : { decision } }),
  };
}

async function follow(
  rpc: RpcClient,
  subject: Subject,
  show: (conversation: ConversationState) => void,
): Promise<void> {
  // The user answers, through `Approval.answer`.
  rpc.onRequest = () => new Promise(() => {});
  const page = await join(rpc, subject);
  const transcript = new TranscriptBuilder(page?.data.toReversed() ?? [], !page || page.nextCursor !== null);
  const approvals = new Map<string, Approval>();
  let isDue = false;
  const showSoon = (): void => {
    if (isDue) return;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      const { entries, isPartial } = transcript;
      show({ entries, isPartial, approvals: [...approvals.values()], problem: null });
    }, REDRAW_MS);
  };
  rpc.listen(({ id, method, params }) => {
    if (!method || !params) return;
    if (id != null) approvals.set(String(id), approvalOf(rpc, id, method, params));
    else if (method === "serverRequest/resolved") approvals.delete(String(params.requestId));
    else if (params.threadId === subject.threadId) transcript.hear(method, params);
    else return;
    showSoon();
  });
  showSoon();
}

const NOTHING: ConversationState = { entries: [], isPartial: false, approvals: [], problem: null };

/** Null until the thread has been read. */
export function useConversation({ threadId, ephemeral, state }: AgentRow): ConversationState | null {
  const [conversation, setConversation] = useState<ConversationState | null>(null);
  const isLoaded = state.startsWith("Registered");
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    const show: typeof setConversation = (next) => signal.aborted || setConversation(next);
    void sleep(SETTLE_MS).then(() =>
      keepChannel(
        (rpc, closed) => follow(rpc, { threadId, ephemeral, isLoaded }, show).then(() => closed),
        ({ message }) => show((before) => ({ ...(before ?? NOTHING), approvals: [], problem: message })),
        { signal, takesApprovals: true },
      ),
    );
    return () => controller.abort();
  }, [threadId, ephemeral, isLoaded]);
  return conversation;
}
