// Text from models and commands, made safe to show: a terminal would obey the escape sequences in it.
import { jsonLine } from "../protocol/json-lines.ts";

const CONTROL_PICTURES = 0x2400;

function pictureOf(control: string): string {
  if (control === "\r") return "\n";
  const code = control.charCodeAt(0);
  return code < 0x20 ? String.fromCharCode(CONTROL_PICTURES + code) : "\ufffd";
}

/** Shows each control character as a symbol. It keeps no state, so a sequence split between two deltas is caught too. */
export const inert = (text: string): string => text.replace(/(?![\n\t]|\r\n)\p{Cc}/gu, pictureOf);

/** One line of at most `width` characters. */
export function oneLine(text: string, width = 100): string {
  const characters = [
    ...inert(
      text
        .replace(/\s+/g, " ")
        .trim()
        .slice(0, 2 * width + 2),
    ),
  ];
  return characters.length > width ? `${characters.slice(0, width - 1).join("")}…` : characters.join("");
}

/** JSON escapes only the first 32 control characters, and terminals obey the others too. */
export const printableJsonLine = (value: unknown): string =>
  jsonLine(value).replace(/[\x7f-\x9f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);

/** Rows as lines, with the columns lined up. */
export function columns(rows: string[][]): string {
  const widths = rows.reduce<number[]>((most, row) => row.map((cell, at) => Math.max(cell.length, most[at] ?? 0)), []);
  const lineOf = (row: string[]): string => row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join("  ");
  return rows.map((row) => `${lineOf(row).trimEnd()}\n`).join("");
}

/** Such as "42s", "5m" or "3d". */
export function ageOf(sinceMs: number): string {
  const seconds = Math.max(0, (Date.now() - sinceMs) / 1000);
  const [unit, size] = Object.entries({ d: 86_400, h: 3600, m: 60 }).find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

/** Dollars, or tokens where the price is unknown. */
export const spentText = (usage: { costUsd: number | null; inputTokens: number; outputTokens: number }): string =>
  usage.costUsd === null
    ? `${(usage.inputTokens + usage.outputTokens).toLocaleString("en-US")} tokens`
    : `$${usage.costUsd.toFixed(usage.costUsd > 0 && usage.costUsd < 0.1 ? 4 : 2)}`;
