import { Fragment, type ReactNode, useEffect, useRef } from "react";
import { eventLabel } from "../../../protocol/inspection.ts";
import { count, duration, timeOfDay, toneOf } from "../format.ts";
import { Empty, StateName } from "../parts.tsx";
import type { Scrubber, TimelineStep } from "../state/traces.ts";

/** A bar is full at this many powers of ten of a millisecond. */
const DECADES = 5;

function Slider({ steps, index, scrubTo }: Scrubber): ReactNode {
  const heightOf = ({ durationMs }: TimelineStep): string =>
    `${20 + (80 * Math.log10(1 + (durationMs ?? 0))) / DECADES}%`;
  return (
    <div className="slider" style={{ maxWidth: steps.length * 18 }}>
      {steps.map((step, at) => (
        <i
          key={step.serial}
          data-tone={toneOf(step.state)}
          data-later={at > index}
          style={{ height: heightOf(step) }}
        />
      ))}
      <input
        type="range"
        aria-label="Scrub the timeline"
        aria-valuetext={steps[index]?.state}
        max={steps.length - 1}
        value={index}
        onChange={({ target }) => scrubTo(target.valueAsNumber)}
      />
    </div>
  );
}

function StepRow({ step, isCurrent, pick }: { step: TimelineStep; isCurrent: boolean; pick(): void }): ReactNode {
  const row = useRef<HTMLTableRowElement>(null);
  useEffect(() => {
    if (isCurrent) row.current?.scrollIntoView({ block: "nearest" });
  }, [isCurrent]);
  return (
    <tr ref={row} aria-current={isCurrent} onClick={pick}>
      <td className="faint">{`${timeOfDay(step.atMs)}.${String(step.atMs % 1000).padStart(3, "0")}`}</td>
      <td>{eventLabel(step.event)}</td>
      <td>
        <StateName state={step.state} />
      </td>
      <td className="number">{step.durationMs === null ? "" : duration(step.durationMs)}</td>
    </tr>
  );
}

export function Timeline({ scrubber, children }: { scrubber: Scrubber; children?: ReactNode }): ReactNode {
  const { steps, index, isLive, scrubTo } = scrubber;
  return (
    <section className="timeline" aria-label="Timeline">
      <header>
        <h2>Timeline</h2>
        {children}
        {steps.length > 0 && <Slider {...scrubber} />}
        <button type="button" aria-pressed={isLive} onClick={() => scrubTo(isLive ? index : null)}>
          Live
        </button>
      </header>
      <div className="scroller">
        {steps.length === 0 && <Empty>This server remembers no session of this thread.</Empty>}
        <table>
          <tbody>
            {steps.map((step, at) => (
              <Fragment key={step.serial}>
                {step.forgottenBefore > 0 && (
                  <tr className="faint">
                    <td />
                    <td colSpan={3}>{count(step.forgottenBefore)} transitions are no longer kept</td>
                  </tr>
                )}
                <StepRow step={step} isCurrent={at === index} pick={() => scrubTo(at)} />
              </Fragment>
            ))}
          </tbody>
        </table>
      </div>
    </section>
  );
}
