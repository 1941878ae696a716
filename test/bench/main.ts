// Usage: npm run bench -- [WORKLOAD...] [--only heddle|codex] [--scale N] [--rounds N] [--chart FILE]
import { writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { chartOf, type Row } from "./chart.ts";
import { median } from "./meter.ts";
import type { Target } from "./server.ts";
import { measure } from "./workload.ts";
import { conversation } from "./workloads/conversation.ts";
import { history } from "./workloads/history.ts";
import { scale } from "./workloads/scale.ts";
import { soak } from "./workloads/soak.ts";
import { tools } from "./workloads/tools.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: "string" },
    scale: { type: "string", default: "1" },
    rounds: { type: "string", default: "1" },
    chart: { type: "string" },
  },
});
const compared = { ...conversation, ...history, ...tools };
const workloads = { ...compared, ...scale, soak };
const unknown = positionals.find((name) => !Object.hasOwn(workloads, name));
if (unknown) {
  console.error(`There is no workload ${unknown}. Choose from: ${Object.keys(workloads).join(", ")}.`);
  process.exit(2);
}

const print = (title: string, cells: string[]) =>
  console.log(title.padEnd(56) + cells.map((cell) => cell.padStart(10)).join(""));
const shown = (value?: number) =>
  value === undefined || Number.isNaN(value) ? "-" : value.toFixed(value < 100 ? 2 : 0);

const rows: Row[] = [];
print("", ["heddle", "codex", "ratio", "goal"]);
for (const name of positionals.length ? positionals : Object.keys(compared)) {
  const workload = workloads[name];
  const targets = (values.only ? [values.only] : workload.goals ? ["heddle", "codex"] : ["heddle"]) as Target[];
  const runs = { heddle: [] as Record<string, number>[], codex: [] as Record<string, number>[] };
  for (let round = 0; round < Number(values.rounds); round++) {
    for (const target of targets) runs[target].push(await measure(workload, target, Number(values.scale)));
  }
  for (const row of Object.keys(runs[targets[0]!][0]!)) {
    const [heddle, codex] = [runs.heddle, runs.codex].map((all) => median(all.map((run) => run[row]!)));
    const [title, ratio, goal] = [`${name}: ${row}`, codex! / heddle!, workload.goals?.[row]];
    if (ratio) rows.push({ title, ratio, goal });
    print(title, [heddle, codex, ratio, goal].map(shown));
  }
}
if (values.chart) writeFileSync(values.chart, chartOf(rows));
const short = rows.filter(({ ratio, goal }) => ratio < goal);
if (rows.length)
  console.log(short.length ? `Short of the goal: ${short.length} of ${rows.length} rows.` : "Every goal is met.");
