import type * as z from "zod";
import { describeIssues, invalidParams, messageOf } from "../protocol/errors.ts";
import { sanitizeJson } from "../protocol/json-limits.ts";
import type { CallItem } from "../protocol/model-items.ts";

function argumentsOf(call: CallItem): unknown {
  if (call.type === "custom_tool_call") return { input: call.input };
  try {
    return sanitizeJson(JSON.parse(call.arguments || "{}"));
  } catch (error) {
    throw invalidParams(`Invalid arguments for ${call.name}: ${messageOf(error)}`);
  }
}

/** A call's arguments, or an error that tells the model what to mend. A custom tool's text is the field `input`. */
export function parseArguments<Schema extends z.ZodType>(call: CallItem, schema: Schema): z.output<Schema> {
  const result = schema.safeParse(argumentsOf(call));
  if (result.success) return result.data;
  throw invalidParams(`Invalid arguments for ${call.name}: ${describeIssues(result.error)}`);
}
