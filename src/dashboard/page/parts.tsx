// Small pieces that several views use.
import type { ReactNode } from "react";
import { leafOf, type Tone, toneOf } from "./format.ts";
import { startThread } from "./state/commands.ts";

export const StateName = ({ state }: { state: string }): ReactNode => (
  <span className="state-name" data-tone={toneOf(state)} title={state}>
    {leafOf(state)}
  </span>
);

export const Meter = ({ share, tone }: { share: number; tone: Tone }): ReactNode => (
  <span className="meter" data-tone={tone}>
    {share > 0 && <i style={{ width: `${Math.min(share, 1) * 100}%` }} />}
  </span>
);

export const Empty = ({ children }: { children: ReactNode }): ReactNode => <div className="empty">{children}</div>;

export const NewThread = (): ReactNode => (
  <button type="button" onClick={startThread}>
    New thread
  </button>
);

export const Card = ({ title, note, children }: { title: string; note?: string; children: ReactNode }): ReactNode => (
  <section className="card" aria-label={title}>
    <h2>
      {title} {note && <span className="faint">{note}</span>}
    </h2>
    <div className="scroller">{children}</div>
  </section>
);

export const Columns = ({ names, numbers }: { names: string[]; numbers: string[] }): ReactNode => (
  <thead>
    <tr>
      {[...names, ...numbers].map((name) => (
        <th key={name} className={numbers.includes(name) ? "number" : undefined}>
          {name}
        </th>
      ))}
    </tr>
  </thead>
);
