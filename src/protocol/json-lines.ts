// JSON as one line that every reader takes for one line.

/** JSON allows U+2028 and U+2029 in a string as they are, but Node's readline and other line readers split at them. */
export function escapeLineSeparators(text: string): string {
  // For Latin-1 text, which nearly every delta is, V8 answers these two searches without reading it.
  if (!text.includes("\u2028") && !text.includes("\u2029")) return text;
  return text.replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
}

export const jsonLine = (value: unknown): string => escapeLineSeparators(`${JSON.stringify(value)}\n`);
