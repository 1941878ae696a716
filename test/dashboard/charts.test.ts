import { readFileSync } from "node:fs";
import Elk from "elkjs/lib/elk.bundled.js";
import { expect, test } from "vitest";
import { charts } from "../../actors/inspection/charts.ts";
import { arrowsOf } from "../../src/dashboard/arrows.ts";
import { toMermaid } from "../../src/dashboard/mermaid.ts";
import { layOut } from "../../src/dashboard/page/chart/layout.ts";
import { heddle } from "../cli/support.ts";
import { makeSite } from "../support/site.ts";

test.each(Object.entries(charts))(
  "docs/statecharts.md is current for %s; if not, npm run statecharts",
  (name, chart) => {
    const block = `\`heddle chart ${name}\`:\n\n\`\`\`mermaid\n${toMermaid(chart)}\`\`\``;
    expect(readFileSync("docs/statecharts.md", "utf8")).toContain(block);
  },
);

test("heddle chart prints Mermaid or JSON, and names the machines when asked for another", async () => {
  const site = await makeSite();
  const runs = [[], ["manager", "--format", "json"], ["nope"]].map((args) => heddle(site, ["chart", ...args]));
  const [mermaid, json, unknown] = await Promise.all(runs);
  expect(mermaid!.stdout).toContain("Configuring --> Creating: done");
  expect(JSON.parse(json!.stdout).transitions).toContainEqual({
    source: "Open",
    target: null,
    event: "session.configured",
    guard: "isVacant",
    actions: ["publish"],
  });
  expect(unknown).toMatchObject({ code: 2, stderr: expect.stringContaining(Object.keys(charts).join(", ")) });
});

const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

test.each(["session", "thread", "manager"] as const)(
  "the %s's drawing is whole, and nothing in it overlaps",
  async (name) => {
    const { states, arrows } = await layOut(charts[name], new Elk());
    expect(states.map(({ id }) => id)).toEqual(expect.arrayContaining(charts[name].states.map(({ id }) => id)));
    expect(arrows).toHaveLength(arrowsOf(charts[name]).length);

    const leaves = states.filter(({ kind }) => kind !== "compound");
    const boxes = [...leaves, ...arrows.map(({ label, lines }) => ({ ...label, lines }))];
    expect(boxes.filter((a) => boxes.some((b) => a !== b && overlap(a, b)))).toEqual([]);

    const crossings = arrows.flatMap(({ source, target, points }) =>
      points.slice(1).flatMap((to, index) => {
        const from = points[index]!;
        const [x, y] = [Math.min(from.x, to.x), Math.min(from.y, to.y)];
        const segment = { x, y, width: Math.abs(to.x - from.x), height: Math.abs(to.y - from.y) };
        return leaves.filter((leaf) => ![source ?? "*", target].includes(leaf.id) && overlap(leaf, segment));
      }),
    );
    expect(crossings).toEqual([]);
  },
);
