import type { ContentPart, ToolOutput } from "../../protocol/model-items.ts";

const MIN_SHARE_CHARS = 500;

/** Cuts the middle out of a text that is too long. Its start and its end usually say the most. */
export function clipText(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  const [head, tail] = [text.slice(0, half), text.slice(text.length - half)];
  return `${head}\n[… ${text.length - 2 * half} characters truncated …]\n${tail}`.toWellFormed();
}

/** The texts share the limit: short ones stay whole, and the long ones divide what is left. */
export function clipParts(parts: readonly ContentPart[], maxChars: number): ContentPart[] {
  const lengths = parts.flatMap((part) => ("text" in part ? [part.text.length] : [])).sort((a, b) => a - b);
  let [room, share] = [maxChars, Number.POSITIVE_INFINITY];
  for (const [index, length] of lengths.entries()) {
    if (length * (lengths.length - index) > room) {
      share = room / (lengths.length - index);
      break;
    }
    room -= length;
  }
  // So many parts that their notes alone would pass the limit are cut as one text.
  if (share < MIN_SHARE_CHARS) {
    const text = clipText(parts.flatMap((part) => ("text" in part ? part.text : [])).join("\n"), maxChars);
    return [{ type: "input_text", text }, ...parts.filter((part) => !("text" in part))];
  }
  return parts.map((part) => ("text" in part ? { ...part, text: clipText(part.text, share) } : part));
}

export const clipOutput = (output: ToolOutput, maxChars: number): ToolOutput =>
  typeof output === "string" ? clipText(output, maxChars) : clipParts(output, maxChars);
