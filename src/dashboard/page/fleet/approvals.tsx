import { type ReactNode, useState } from "react";
import { shortId, timeOfDay } from "../format.ts";
import { Card } from "../parts.tsx";
import { answerPending } from "../state/commands.ts";
import { type PendingRow, usePending } from "../state/pending.ts";
import { linkTo } from "../state/view.ts";

function Request({ id, threadId, askedAtMs, action, params, isOpen }: PendingRow): ReactNode {
  const [answered, setAnswered] = useState(false);
  const answer = async (decision: "accept" | "decline"): Promise<void> => {
    setAnswered(true);
    setAnswered(await answerPending(id, decision));
  };
  const disabled = answered || !isOpen;
  return (
    <div className="approval" data-closed={disabled}>
      <h3>
        <a href={linkTo(threadId)}>Thread {shortId(threadId)}</a> asked at {timeOfDay(askedAtMs)}
      </h3>
      <div className="asked">
        {typeof params.reason === "string" && <p>{params.reason}</p>}
        <pre>{action}</pre>
      </div>
      <button type="button" className="primary" disabled={disabled} onClick={() => answer("accept")}>
        Approve
      </button>
      <button type="button" disabled={disabled} onClick={() => answer("decline")}>
        Decline
      </button>
    </div>
  );
}

export function Approvals(): ReactNode {
  const rows = usePending();
  if (rows.length === 0) return null;
  return (
    <Card title="Approvals" note="a stopped agent acts on its answer when it is continued">
      {rows.map((row) => (
        <Request key={row.id} {...row} />
      ))}
    </Card>
  );
}
