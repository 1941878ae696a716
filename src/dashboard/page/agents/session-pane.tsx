import type { ReactNode } from "react";
import {
  type AgentRow,
  isAtWork,
  NOT_LOADED_STATE,
  type SessionTrace,
  type Trace,
} from "../../../protocol/inspection.ts";
import { Statechart } from "../chart/statechart.tsx";
import { Timeline } from "../chart/timeline.tsx";
import { count, duration, fullNameOf, OUTCOMES, shortId } from "../format.ts";
import { StateName } from "../parts.tsx";
import { continueTree, forkThread, interruptTree } from "../state/commands.ts";
import { useFleet, useNowMs } from "../state/fleet.ts";
import { useScrubber, useTimelines } from "../state/traces.ts";
import { linkTo, THREAD_MACHINE, useView } from "../state/view.ts";

interface Props {
  threadId: string;
  /** A thread whose start failed has none. */
  row: AgentRow | undefined;
}

function Status({ row, session }: { row: AgentRow | undefined; session: SessionTrace | undefined }): ReactNode {
  const nowMs = useNowMs();
  if (session?.ending?.reason) {
    return (
      <p title={session.ending.reason}>
        <span className="state-name" data-tone="fault">
          {OUTCOMES[session.ending.outcome]}
        </span>
        {session.ending.reason}
      </p>
    );
  }
  if (!row) return <p>This server knows no such thread.</p>;
  const { state, since, detail } = row;
  return (
    <p title={detail ?? undefined}>
      <StateName state={state} />
      {state !== NOT_LOADED_STATE && `for ${duration(nowMs - since)}`}
      {isAtWork(state) && detail && `, waiting on ${detail}`}
    </p>
  );
}

const Actions = ({ row: { threadId, ephemeral } }: { row: AgentRow }): ReactNode => (
  <>
    <button type="button" title="Stop this agent and all below it" onClick={() => interruptTree(threadId)}>
      Interrupt
    </button>
    <button
      type="button"
      title="Carry on the turns that a crash cut short"
      disabled={ephemeral}
      onClick={() => continueTree(threadId)}
    >
      Continue
    </button>
    <button
      type="button"
      title="Start a thread with this history"
      disabled={ephemeral}
      onClick={() => forkThread(threadId)}
    >
      Fork
    </button>
  </>
);

interface MachineProps {
  name: "session" | "thread";
  trace: Trace | undefined;
  hasEnded: boolean;
  children: ReactNode;
}

function Machine({ name, trace, hasEnded, children }: MachineProps): ReactNode {
  const chart = useFleet(({ charts }) => charts?.[name]);
  const scrubber = useScrubber(trace, hasEnded);
  return (
    <>
      {chart && <Statechart key={name} chart={chart} step={scrubber.steps[scrubber.index]} />}
      <Timeline scrubber={scrubber}>{children}</Timeline>
    </>
  );
}

export function SessionPane({ threadId, row }: Props): ReactNode {
  const sessionId = useView((state) => state.sessionId);
  const { thread, sessions = [] } = useTimelines(threadId) ?? {};
  const showsThread = sessionId === THREAD_MACHINE && thread != null;
  const session =
    sessions.find(({ id }) => id === sessionId) ?? sessions.find(({ ending }) => !ending) ?? sessions.at(-1);
  return (
    <div className="machine">
      <header className="subject">
        <h2>
          <span>{row ? fullNameOf(row) : "Thread"}</span>
          <a className="faint" href={linkTo(threadId)} title={threadId}>
            {shortId(threadId)}
          </a>
          {row?.tokenBudget && <small className="faint">budget of {count(row.tokenBudget)} tokens</small>}
        </h2>
        {row && <Actions row={row} />}
        <Status row={row} session={session} />
      </header>
      <Machine
        key={sessionId}
        name={showsThread ? "thread" : "session"}
        trace={showsThread ? thread : session}
        hasEnded={!showsThread && Boolean(session?.ending)}
      >
        {(thread || sessions.length > 1) && (
          <select
            aria-label="Machine"
            value={showsThread ? THREAD_MACHINE : session?.id}
            onChange={({ target }) => location.assign(linkTo(threadId, target.value))}
          >
            {thread && <option value={THREAD_MACHINE}>Thread</option>}
            {sessions.map(({ id, ending }, index) => (
              <option key={id} value={id}>
                {`Session ${index + 1}: ${ending ? OUTCOMES[ending.outcome] : "Current"}`}
              </option>
            ))}
          </select>
        )}
      </Machine>
    </div>
  );
}
