// Checks an agent's final answer against a turn's `outputSchema`, in bounded time.
import { HeddleError, invalidParams } from "../protocol/errors.ts";
import type { JsonSchema } from "../protocol/model-items.ts";
import type { AnswerCheck, CheckResult } from "./output-schema-check.ts";

export interface OutputSchema {
  /** Null for JSON that fits, and otherwise what does not. */
  mismatchOf(answer: string, signal?: AbortSignal): Promise<string | null>;
}

const MAX_SCHEMA_CHARS = 2 ** 20;
const CHECK_TIMEOUT_MS = 10_000;
/** The search for errors after the first only improves a message. */
const DETAIL_TIMEOUT_MS = 1000;

const unusableSchema = (reason: string): HeddleError =>
  invalidParams(`outputSchema is not a usable JSON Schema (2020-12, or draft-07 by $schema): ${reason}`);

async function run(check: AnswerCheck, signal?: AbortSignal): Promise<CheckResult & { timedOut?: string }> {
  // Most threads have no output schema, and ajv is slow to load.
  const { checkAnswer } = await import("./output-schema-check.ts");
  const { runBounded } = await import("../support/killable.ts");
  const what = check.answer === null ? "compiling it" : "checking the answer";
  const timeoutMs = check.allErrors ? DETAIL_TIMEOUT_MS : CHECK_TIMEOUT_MS;
  try {
    return await runBounded("checkAnswer", checkAnswer, check, { what, timeoutMs, signal });
  } catch (error) {
    if (error instanceof HeddleError && error.code === "limit_reached") return { timedOut: error.message };
    throw error;
  }
}

/** Throws for a schema that cannot be used. */
export async function compileOutputSchema(schema: JsonSchema): Promise<OutputSchema> {
  const schemaJson = JSON.stringify(schema);
  if (!schemaJson.startsWith("{")) throw unusableSchema("it must be an object");
  if (schemaJson.length > MAX_SCHEMA_CHARS) throw unusableSchema(`it has more than ${MAX_SCHEMA_CHARS} characters`);
  const compiled = await run({ schemaJson, answer: null, allErrors: false });
  const problem = compiled.unusable ?? compiled.timedOut;
  if (problem !== undefined) throw unusableSchema(problem);
  return {
    async mismatchOf(answer, signal) {
      const { unusable, mismatch, timedOut } = await run({ schemaJson, answer, allErrors: false }, signal);
      if (unusable !== undefined) throw unusableSchema(unusable);
      if (timedOut) return `${timedOut}, which a backtracking pattern or a recursive union in the schema can cause`;
      if (mismatch === undefined) return null;
      return (await run({ schemaJson, answer, allErrors: true }, signal)).mismatch ?? mismatch;
    },
  };
}
