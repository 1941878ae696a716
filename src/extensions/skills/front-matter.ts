import { LRUCache } from "lru-cache";
import { parse } from "yaml";
import * as z from "zod";
import { describeIssues } from "../../protocol/errors.ts";

const oneLine = (maxLength: number): z.ZodType<string> =>
  z
    .string({ error: "missing field, or not text" })
    .transform((text) => text.trim().replace(/\s+/g, " "))
    .pipe(z.string().min(1).max(maxLength));

const FrontMatter = z.object({ name: oneLine(128).optional(), description: oneLine(4096) });
type FrontMatter = z.output<typeof FrontMatter>;

const parsed = new LRUCache<string, FrontMatter>({
  maxSize: 2 << 20,
  sizeCalculation: (_, text) => text.length + 1,
});

/** The name and description that open a SKILL.md. Throws if they are missing or malformed. */
export function frontMatterOf(text: string): FrontMatter {
  const known = parsed.get(text);
  if (known) return known;
  const yaml = text.match(/^\s*---[ \t]*\n([\s\S]*?)^---[ \t]*$/my)?.[1];
  if (yaml === undefined) throw new Error("missing YAML front matter between two --- lines");
  // The failsafe schema reads every scalar as text, so that a skill may be named 2048.
  const result = FrontMatter.safeParse(parse(yaml, { schema: "failsafe", logLevel: "error" }) ?? {});
  if (!result.success) throw new Error(describeIssues(result.error));
  parsed.set(text, result.data);
  return result.data;
}
