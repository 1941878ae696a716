// Which of a chart's transitions a step of a timeline took.
import type { Chart, ChartTransition } from "../../../protocol/inspection.ts";
import { lineageOf } from "../../arrows.ts";

/** The innermost state that is entered along with `id`. */
function entered(chart: Chart, id: string): string {
  const inner = chart.states.find(({ parent, initial }) => initial && parent === id);
  return inner ? entered(chart, inner.id) : id;
}

/** One event can lead on through transitions that need none. This is the shortest such way from `from` to `to`. */
export function routeOf(chart: Chart, from: string, event: string, to: string): ChartTransition[] {
  const leaving = (state: string, on: string): ChartTransition[] =>
    lineageOf(state)
      .reverse()
      .flatMap((source) => chart.transitions.filter((each) => each.source === source && each.event === on));
  const ways = [{ state: from, route: [] as ChartTransition[] }];
  const seen = new Set<string>();
  for (const { state, route } of ways) {
    if (route.length > 0 && state === to) return route;
    for (const transition of leaving(state, route.length === 0 ? event : "")) {
      const next = transition.target === null ? state : entered(chart, transition.target);
      if (!seen.has(next)) ways.push({ state: next, route: [...route, transition] });
      seen.add(next);
    }
  }
  return [];
}
