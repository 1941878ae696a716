// A user's zod schema. It is reached through Standard Schema, so it may come from another copy of zod.
import { type core, toJSONSchema } from "zod";
import { describeIssues, HeddleError, invalidParams, messageOf } from "../protocol/errors.ts";

export type JsonNode = core.JSONSchema.JSONSchema;

type Outcome<Value> = { value: Value; issues?: undefined } | { issues: readonly { message: string }[] };

/** A zod 4 schema that parses to `Value`. */
export interface Schema<Value> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Outcome<Value> | Promise<Outcome<Value>>;
    readonly jsonSchema?: { readonly input: (options: { target: "draft-2020-12" }) => Record<string, unknown> };
  };
}

/** What the model must write: the schema's input, before its defaults and transforms. */
export function jsonSchemaOf(schema: Schema<unknown>, subject: string): JsonNode {
  if (!(schema instanceof Object && "_zod" in schema)) throw invalidParams(`${subject} must be a zod 4 schema.`);
  try {
    // zod/mini, and zod before 4.2, carry no converter of their own.
    const { $schema: _, ...json } =
      schema["~standard"].jsonSchema?.input({ target: "draft-2020-12" }) ??
      toJSONSchema(schema as unknown as core.$ZodType, { io: "input" });
    return json;
  } catch (error) {
    throw invalidParams(`${subject} has no JSON Schema: ${messageOf(error)}`);
  }
}

export async function parse<Value>(schema: Schema<Value>, value: unknown, complaint: string): Promise<Value> {
  const outcome = await schema["~standard"].validate(value);
  if (!outcome.issues) return outcome.value;
  throw new HeddleError("turn_failed", `${complaint}: ${describeIssues(outcome as core.$ZodError)}`);
}
