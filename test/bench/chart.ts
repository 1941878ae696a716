// The comparison as an SVG bar chart, on a logarithmic scale.
export interface Row {
  title: string;
  ratio: number;
  goal: number;
}

const [LABELS, PLOT, LINE, TOP] = [330, 480, 22, 52];
const TICKS = [0.5, 1, 2, 5, 10, 20, 50, 100];
const [LEAST, MOST] = [TICKS[0]! / 2, TICKS.at(-1)!];

const xOf = (ratio: number) =>
  Math.round(LABELS + (PLOT * Math.log(Math.min(Math.max(ratio, LEAST), MOST) / LEAST)) / Math.log(MOST / LEAST));

function barOf({ title, ratio, goal }: Row, index: number) {
  const [y, from, to] = [TOP + index * LINE, xOf(Math.min(ratio, 1)), xOf(Math.max(ratio, 1))];
  const fill = ratio >= goal ? "#2f7d5b" : ratio >= 1 ? "#7fb59d" : "#c2543f";
  return `<text x="${LABELS - 8}" y="${y + 12}" text-anchor="end">${title.replace(/, (ms|MB|KB)( each)?$/, "")}</text>
<rect x="${from}" y="${y}" width="${to - from}" height="16" fill="${fill}"/>
<path d="M${xOf(goal)} ${y - 1}v18" stroke="#222" stroke-width="2"/>
<text x="${LABELS + PLOT + 48}" y="${y + 12}" text-anchor="end">${ratio.toFixed(1)}x</text>`;
}

export function chartOf(rows: Row[]) {
  const [width, height] = [LABELS + PLOT + 60, TOP + rows.length * LINE + 10];
  const ticks = TICKS.map(
    (tick) => `<path d="M${xOf(tick)} ${TOP - 6}V${height - 10}" stroke="#ddd"/>
<text x="${xOf(tick)}" y="${TOP - 10}" text-anchor="middle" fill="#666">${tick}x</text>`,
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="12" fill="#222">
<title>Codex's cost divided by Heddle's</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="${LABELS}" y="18" font-weight="bold">Codex's cost divided by Heddle's. The black mark is the goal.</text>
${[...ticks, ...rows.map(barOf)].join("\n")}
</svg>
`;
}
