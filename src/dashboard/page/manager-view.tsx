import type { ReactNode } from "react";
import type { Chart, ChartTransition } from "../../protocol/inspection.ts";
import { routeOf } from "./chart/route.ts";
import { Statechart } from "./chart/statechart.tsx";
import { Timeline } from "./chart/timeline.tsx";
import { StateName } from "./parts.tsx";
import { useFleet } from "./state/fleet.ts";
import { useManagerTrace, useScrubber } from "./state/traces.ts";

/** Most of the manager's work changes no state, and so has no arrow. A timeline does not tell which guard held. */
function Reactions({ chart, taken }: { chart: Chart; taken: ChartTransition[] }): ReactNode {
  const reactions = Map.groupBy(
    chart.transitions.filter(({ target }) => target === null),
    ({ source, event }) => `${source} ${event}`,
  );
  return (
    <section className="reactions">
      <h2>Events that change no state</h2>
      {Array.from(reactions, ([key, branches]) => (
        <p key={key} data-lit={branches.some((branch) => taken.includes(branch))}>
          <span className="faint">{branches[0]?.source ?? "any state"}</span>
          <span>{branches[0]?.event}</span>
          <span className="faint">
            {branches
              .map(({ guard, actions }) => `${guard ? `if ${guard}, ` : ""}${actions.join(", ")}`)
              .join("; else ")}
          </span>
        </p>
      ))}
    </section>
  );
}

export function ManagerView(): ReactNode {
  const chart = useFleet(({ charts }) => charts?.manager);
  const scrubber = useScrubber(useManagerTrace(), false);
  const step = scrubber.steps[scrubber.index];
  if (!chart || !step) return null;
  return (
    <div className="machine manager">
      <header className="subject">
        <h2>Manager</h2>
        <p>
          <StateName state={step.state} /> It alone publishes threads, and it orders the shutdown.
        </p>
      </header>
      <Statechart chart={chart} step={step} />
      <Reactions chart={chart} taken={step.from ? routeOf(chart, step.from, step.event, step.state) : []} />
      <Timeline scrubber={scrubber} />
    </div>
  );
}
