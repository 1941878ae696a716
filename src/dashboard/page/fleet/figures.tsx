import type { ReactNode } from "react";
import type { Fleet } from "../../../protocol/inspection.ts";
import { compact, count, megabytes } from "../format.ts";
import { type Sample, useFleet } from "../state/fleet.ts";

function Sparkline({ rate }: { rate: keyof Sample }): ReactNode {
  const values = useFleet(({ samples }) => samples).map((sample) => sample[rate]);
  const top = Math.max(...values) || 1;
  const width = Math.max(values.length - 1, 1);
  const points = values.map((value, index) => `${index},${1 - value / top}`);
  return (
    <svg viewBox={`0 -0.05 ${width} 1.1`} preserveAspectRatio="none" aria-hidden="true">
      <polyline points={points.join(" ")} />
    </svg>
  );
}

const Figure = ({ name, value, children }: { name: string; value: string; children: ReactNode }): ReactNode => (
  <section className="card figure" aria-label={name}>
    <h2>{name}</h2>
    <strong>{value}</strong>
    <div className="faint">{children}</div>
  </section>
);

export function Figures({ fleet }: { fleet: Fleet }): ReactNode {
  const sessionsIn = (prefix: string): string =>
    count(Object.entries(fleet.states).reduce((sum, [state, n]) => sum + (state.startsWith(prefix) ? n : 0), 0));
  const memory = megabytes(fleet.nodes.reduce((sum, { memoryBytes }) => sum + memoryBytes, 0));
  return (
    <div className="figures">
      <Figure name="Sessions" value={sessionsIn("")}>
        {sessionsIn("Registered.Running")} in a turn · {memory}
      </Figure>
      <Figure name="Turns a second" value={compact(fleet.turnsPerSecond)}>
        <Sparkline rate="turnsPerSecond" />
      </Figure>
      <Figure name="Tokens a second" value={compact(fleet.tokensPerSecond)}>
        <Sparkline rate="tokensPerSecond" />
      </Figure>
      <Figure name="Queued" value={sessionsIn("Registered.Running.Queued")}>
        for a slot in their tree
      </Figure>
      <Figure name="Awaiting approval" value={sessionsIn("Registered.Running.AwaitingApproval")}>
        until somebody answers
      </Figure>
    </div>
  );
}
