// What the user can do. Each is a request or two of the ordinary protocol.
import { create } from "zustand";
import type { RpcClient } from "../../../client/rpc-client.ts";
import { messageOf } from "../../../protocol/errors.ts";
import { type AgentRow, NOT_LOADED_STATE } from "../../../protocol/inspection.ts";
import { withChannel } from "./channel.ts";
import { search, select } from "./view.ts";

/** What the last command has to say, if anything. */
export const useNotice = create<{ text: string | null }>(() => ({ text: null }));

export const notify = (text: string | null): void => useNotice.setState({ text });

/** Says whether the command succeeded. */
async function run(command: (rpc: RpcClient) => Promise<unknown>): Promise<boolean> {
  notify(null);
  try {
    await withChannel(command);
    return true;
  } catch (error) {
    notify(messageOf(error));
    return false;
  }
}

function reveal({ thread }: { thread: { id: string } }): void {
  search("");
  select(thread.id);
}

export const startThread = (): Promise<boolean> => run((rpc) => rpc.request("thread/start", {}).then(reveal));

export const forkThread = (threadId: string): Promise<boolean> =>
  run((rpc) => rpc.request("thread/fork", { threadId, excludeTurns: true }).then(reveal));

export const interruptTree = (threadId: string): Promise<boolean> =>
  run((rpc) => rpc.request("heddle/tree/interrupt", { threadId }));

export const continueTree = (threadId: string): Promise<boolean> =>
  run(async (rpc) => {
    const { continued } = await rpc.request("heddle/tree/continue", { threadId });
    if (continued.length === 0) notify("Nothing to continue: no turn here was cut short by a crash or a shutdown.");
  });

export const answerPending = (id: string, decision: "accept" | "decline"): Promise<boolean> =>
  run((rpc) => rpc.request("heddle/pending/answer", { id, result: { decision } }));

export const sendMessage = ({ threadId, parentThreadId, state }: AgentRow, text: string): Promise<boolean> =>
  run(async (rpc) => {
    if (parentThreadId) return rpc.request("heddle/agent/followup", { threadId, message: text });
    if (state === NOT_LOADED_STATE) await rpc.request("thread/resume", { threadId, excludeTurns: true });
    return rpc.request("turn/start", { threadId, input: [{ type: "text", text }] });
  });
