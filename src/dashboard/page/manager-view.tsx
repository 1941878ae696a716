import type { ReactNode } from "react";
import type { Chart, ChartTransition } from "../../protocol/inspection.ts";
import { describeTransition } from "../arrows.ts";
import { routeOf } from "./chart/route.ts";
import { Statechart } from "./chart/statechart.tsx";
import { Timeline } from "./chart/timeline.tsx";
import { StateName } from "./parts.tsx";
import { useFleet } from "./state/fleet.ts";
import { useManagerTrace, useScrubber } from "./state/traces.ts";

/** Most of the manager's work changes no state, and so has no arrow. */
function Reactions({ chart, taken }: { chart: Chart; taken: ChartTransition[] }): ReactNode {
  const reactions = chart.transitions.filter(({ target }) => target === null);
  return (
    <section className="reactions">
      <h2>Events that change no state</h2>
      {reactions.map((reaction) => {
        const [where, what] = [reaction.source ?? "any state", describeTransition(reaction)];
        return (
          <p
            key={where + what}
            data-lit={taken.some(({ source, event }) => source === reaction.source && event === reaction.event)}
          >
            <span className="faint">{where}</span>
            {what}
          </p>
        );
      })}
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
        <div>
          <h2>Manager</h2>
          <p>
            <StateName state={step.state} /> It alone publishes threads, and it orders the shutdown.
          </p>
        </div>
      </header>
      <Statechart chart={chart} step={step} />
      <Reactions chart={chart} taken={step.from ? routeOf(chart, step.from, step.event, step.state) : []} />
      <Timeline scrubber={scrubber} />
    </div>
  );
}
