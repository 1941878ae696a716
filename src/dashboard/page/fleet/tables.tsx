import type { ReactNode } from "react";
import type { Fleet } from "../../../protocol/inspection.ts";
import { count, duration, fullNameOf, megabytes, OUTCOMES, shortId, timeOfDay, toneOf } from "../format.ts";
import { Card, Columns, Empty, Meter, NewThread, StateName } from "../parts.tsx";
import { useFleet } from "../state/fleet.ts";
import { linkTo, search } from "../state/view.ts";

interface Props {
  fleet: Fleet;
}

export function States({ fleet: { states } }: Props): ReactNode {
  const all = useFleet(({ charts }) => charts?.session.states) ?? [];
  const most = Math.max(...Object.values(states), 0);
  // Long-lived states are always listed, and come first, so that their rows do not jump about.
  const lasting = all.filter(({ kind, parent }) => kind === "atomic" && parent !== null);
  const shown = [...lasting, ...all.filter((state) => state.id in states && !lasting.includes(state))];
  return (
    <Card title="Sessions by state">
      {most === 0 ? (
        <Empty>
          No thread is loaded. <NewThread />
        </Empty>
      ) : (
        shown.map(({ id }) => (
          <a key={id} className="state-count" href={linkTo(null)} onClick={() => search(id)} data-none={!states[id]}>
            <StateName state={id} />
            <Meter share={(states[id] ?? 0) / most} tone={toneOf(id)} />
            <span className="number">{count(states[id] ?? 0)}</span>
          </a>
        ))
      )}
    </Card>
  );
}

export const Waiting = ({ fleet: { waiting, atMs } }: Props): ReactNode => (
  <Card title="Waiting longest" note="up to five of each state">
    {waiting.length === 0 ? (
      <Empty>No agent is waiting on anything.</Empty>
    ) : (
      <table className="waiting">
        <Columns names={["Agent", "State", "Waits on"]} numbers={["For"]} />
        <tbody>
          {waiting.map((row) => (
            <tr key={row.threadId}>
              <td>
                <a href={linkTo(row.threadId)} title={fullNameOf(row)}>
                  {fullNameOf(row)}
                </a>
              </td>
              <td>
                <StateName state={row.state} />
              </td>
              <td title={row.detail ?? undefined}>{row.detail}</td>
              <td className="number">{duration(atMs - row.since)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    )}
  </Card>
);

export const Workers = ({ fleet: { workers, nodes } }: Props): ReactNode => (
  <Card title="Workers">
    <table className="workers">
      <Columns names={["Worker", "Busy"]} numbers={["Sessions", "Heap", "Restarts"]} />
      <tbody>
        {workers.map(({ node, name, state, busy, sessions, heapBytes, restarts }) => (
          <tr key={node + name}>
            <td title={`${node}, ${state}`}>
              <span className="state-name" data-tone={busy === null ? "fault" : toneOf(state)}>
                {nodes.length > 1 ? `${node} ${name}` : name}
              </span>
            </td>
            <td title={busy === null ? undefined : `${count(busy * 100)}%`}>
              {busy === null ? "no answer" : <Meter share={busy} tone="work" />}
            </td>
            <td className="number">{count(sessions)}</td>
            <td className="number">{heapBytes !== null && megabytes(heapBytes)}</td>
            <td className="number">{count(restarts)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  </Card>
);

export const Failures = ({ fleet: { failures } }: Props): ReactNode => (
  <Card title="Failed sessions">
    {failures.length === 0 ? (
      <Empty>No session has failed.</Empty>
    ) : (
      <table className="waiting">
        <Columns names={["Agent", "Outcome", "Reason"]} numbers={["At"]} />
        <tbody>
          {failures.map(({ id, threadId, path, outcome, reason, atMs }) => (
            <tr key={threadId + id}>
              <td>
                <a href={linkTo(threadId, id)}>{path === "/root" ? `Thread ${shortId(threadId)}` : path}</a>
              </td>
              <td>
                <span className="state-name" data-tone="fault">
                  {OUTCOMES[outcome]}
                </span>
              </td>
              <td title={reason ?? undefined}>{reason}</td>
              <td className="number">{timeOfDay(atMs)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    )}
  </Card>
);
