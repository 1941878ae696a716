// Checks an agent's final answer against a turn's `outputSchema`.
import type { JsonSchema } from "../protocol/model-items.ts";
import type { AnswerCheck } from "./output-schema-compiler.ts";

/** The check returns null for JSON that fits, and otherwise what does not. Throws for a schema that cannot be used. */
export async function compileOutputSchema(schema: JsonSchema): Promise<AnswerCheck> {
  return (await import("./output-schema-compiler.ts")).compile(schema);
}
