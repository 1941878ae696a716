import { type ReactNode, useState } from "react";
import type { Chart } from "../../../protocol/inspection.ts";
import { lineageOf } from "../../arrows.ts";
import { toneOf } from "../format.ts";
import type { TimelineStep } from "../state/traces.ts";
import { routeOf } from "./route.ts";
import { ArrowShape, StateShape } from "./shapes.tsx";
import { useLayout } from "./use-layout.ts";

const MAX_SCALE = 1.25;

/** A machine's chart. It highlights the state that a step reached, and the transitions that led there. */
export function Statechart({ chart, step }: { chart: Chart; step: TimelineStep | undefined }): ReactNode {
  const layout = useLayout(chart);
  const [isZoomed, setZoomed] = useState(false);
  if (!layout) return <section className="statechart" />;
  const active = lineageOf(step?.state ?? null);
  const route = step?.from ? routeOf(chart, step.from, step.event, step.state) : [];
  const { width, height } = layout;
  const largest = { width: width * MAX_SCALE, height: height * MAX_SCALE };
  return (
    <section className="statechart" data-tone={toneOf(step?.state ?? "Idle")}>
      <div className="canvas">
        <svg
          viewBox={`0 0 ${width} ${height}`}
          style={isZoomed ? largest : { maxWidth: largest.width, maxHeight: largest.height }}
          role="img"
          aria-label={`The ${chart.id} machine${step ? `, in ${step.state}` : ""}`}
        >
          {["head", "lit-head"].map((id) => (
            <marker
              key={id}
              id={id}
              refX={7}
              refY={3.5}
              markerWidth={7}
              markerHeight={7}
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0 0L7 3.5L0 7z" />
            </marker>
          ))}
          {layout.states.map((state) => (
            <StateShape key={state.id} state={state} isActive={active.includes(state.id)} />
          ))}
          {layout.arrows.map((arrow) => (
            <ArrowShape
              key={`${arrow.source}>${arrow.target}`}
              arrow={arrow}
              isLit={route.some((taken) => arrow.transitions.includes(taken))}
            />
          ))}
        </svg>
      </div>
      <button type="button" className="zoom" onClick={() => setZoomed(!isZoomed)}>
        {isZoomed ? "Fit" : "Zoom"}
      </button>
    </section>
  );
}
