import { charts } from "../../actors/inspection/charts.ts";
import { toMermaid } from "../dashboard/mermaid.ts";

export function runChart(machine: keyof typeof charts, { format }: { format: "mermaid" | "json" }): void {
  const chart = charts[machine];
  process.stdout.write(format === "json" ? `${JSON.stringify(chart, null, 2)}\n` : toMermaid(chart));
}
