import { type ReactNode, useEffect } from "react";
import { ConversationPane } from "../conversation/conversation-pane.tsx";
import { Empty } from "../parts.tsx";
import { openStored, useAgent, useFleet } from "../state/fleet.ts";
import { useView } from "../state/view.ts";
import { SessionPane } from "./session-pane.tsx";
import { TreePane } from "./tree-pane.tsx";

function Selected({ threadId }: { threadId: string }): ReactNode {
  const row = useAgent(threadId);
  const rpc = useFleet((state) => state.rpc);
  const isLive = useFleet(({ live }) => live.has(threadId));
  useEffect(() => {
    if (rpc && !isLive) void openStored(rpc, threadId);
  }, [rpc, isLive, threadId]);
  return (
    <>
      <SessionPane threadId={threadId} row={row} />
      {row && <ConversationPane row={row} />}
    </>
  );
}

export function AgentsView(): ReactNode {
  const threadId = useView((state) => state.threadId);
  return (
    <div className="agents">
      <TreePane />
      {threadId ? (
        <Selected key={threadId} threadId={threadId} />
      ) : (
        <Empty>Select an agent to see its statechart, timeline and conversation.</Empty>
      )}
    </div>
  );
}
