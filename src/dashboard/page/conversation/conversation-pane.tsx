import { type ReactNode, useState } from "react";
import type { AgentRow } from "../../../protocol/inspection.ts";
import { count, nameOf } from "../format.ts";
import { Empty } from "../parts.tsx";
import { sendMessage } from "../state/commands.ts";
import { type Approval, useConversation } from "../state/conversation.ts";
import { useAgent } from "../state/fleet.ts";
import type { TranscriptEntry } from "../state/transcript.ts";
import { linkTo } from "../state/view.ts";
import { EntryView } from "./entry.tsx";

interface ApprovalProps {
  approval: Approval;
  /** The item that the approval is for, if it is in the conversation shown. */
  entry: TranscriptEntry | undefined;
  others: number;
}

function ApprovalCard({ approval, entry, others }: ApprovalProps): ReactNode {
  const { threadId, cwd, action, reason, answer } = approval;
  const asker = useAgent(threadId);
  return (
    <section className="approval" aria-label="Approval">
      <h3>
        <a href={linkTo(threadId)}>{asker?.parentThreadId ? nameOf(asker) : "This agent"}</a> asks for approval
        {others > 0 && <span className="faint"> · {count(others)} more</span>}
      </h3>
      <div className="asked">
        {reason && <p>{reason}</p>}
        {!action && entry && <EntryView entry={entry} />}
        {!action && !entry && (
          <p className="note">
            The change is in <a href={linkTo(threadId)}>its conversation</a>. It begins:
          </p>
        )}
        {(action || !entry) && <pre>{action ?? asker?.detail?.replace(/^approval of: /, "")}</pre>}
        {cwd && <p className="note">in {cwd}</p>}
      </div>
      <button type="button" className="primary" onClick={() => answer("accept")}>
        Approve
      </button>
      <button type="button" onClick={() => answer("acceptForSession")}>
        For this session
      </button>
      <button type="button" onClick={() => answer("decline")}>
        Decline
      </button>
    </section>
  );
}

function Composer({ row }: { row: AgentRow }): ReactNode {
  const [text, setText] = useState("");
  const send = async (): Promise<void> => {
    if (!text.trim()) return;
    setText("");
    if (!(await sendMessage(row, text))) setText((typedSince) => text + typedSince);
  };
  return (
    <footer>
      <textarea
        aria-label="Message"
        placeholder={row.parentThreadId ? "Give it another task" : "Send a message"}
        value={text}
        onChange={({ target }) => setText(target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          void send();
        }}
      />
      <button type="button" disabled={!text.trim()} onClick={send}>
        Send
      </button>
    </footer>
  );
}

export function ConversationPane({ row }: { row: AgentRow }): ReactNode {
  const conversation = useConversation(row);
  const { entries = [], approvals = [], isPartial, problem } = conversation ?? {};
  const approval = approvals.find(({ threadId }) => threadId === row.threadId) ?? approvals[0];
  return (
    <section className="conversation" aria-label="Conversation">
      <h2>Conversation</h2>
      <div className="scroller">
        <div className="entries">
          {isPartial && (
            <p className="note">
              {row.ephemeral ? "An ephemeral thread is shown from now on." : "Earlier items are not shown."}
            </p>
          )}
          {entries.map((entry) => (
            <EntryView key={entry.id} entry={entry} />
          ))}
          {problem && <p className="note">{problem}</p>}
          {conversation && !problem && entries.length === 0 && <Empty>Nothing has been said yet.</Empty>}
        </div>
      </div>
      {approval && (
        <ApprovalCard
          key={approval.id}
          approval={approval}
          entry={entries.find(({ id }) => id === approval.itemId)}
          others={approvals.length - 1}
        />
      )}
      <Composer row={row} />
    </section>
  );
}
