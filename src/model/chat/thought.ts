// Chat Completions has no reasoning of its own. Servers add it in these fields, and some insist on getting it back.
import * as z from "zod";

/** OpenRouter's signed or encrypted blocks. */
export const Details = z.array(
  z.looseObject({
    type: z.string(),
    index: z.number().nullish(),
    text: z.string().nullish(),
    summary: z.string().nullish(),
  }),
);
export type Details = z.output<typeof Details>;

/** What a reasoning item's seal holds: the field that its text came in, and its details. */
export const Thought = z.object({ field: z.enum(["reasoning_content", "reasoning"]), details: Details });
export type Thought = z.output<typeof Thought>;

/** What Gemini sends with a call, and demands back with it: its thought signature. */
export const ExtraContent = z.record(z.string(), z.unknown());
export type ExtraContent = z.output<typeof ExtraContent>;

export const ownerOf = (model: string): string => `chat:${model}`;

/** A block of text streams in pieces, with its signature in the last. */
export function addDetails(details: Details, pieces: Details): void {
  for (const piece of pieces) {
    const last = details.at(-1);
    const field = piece.type === "reasoning.text" ? "text" : piece.type === "reasoning.summary" ? "summary" : null;
    if (!field || last?.type !== piece.type || last.index !== piece.index) details.push(piece);
    else {
      const given = Object.entries(piece).filter(([, value]) => value);
      Object.assign(last, Object.fromEntries(given), { [field]: (last[field] ?? "") + (piece[field] ?? "") });
    }
  }
}
