// Anthropic refuses parts of JSON Schema. They move into descriptions, where the model can still read them.
import type { JsonSchema } from "../../protocol/model-items.ts";
import { isObject } from "../json.ts";
import { withNote } from "../schemas/tool-schema.ts";

const PLAIN = new Set(["type", "enum", "const", "required", "title", "description", "$ref"]);
const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid"]);

/** The subset that structured output takes. Heddle checks the answer against the whole schema itself. */
export function outputSchemaOf(schema: unknown): JsonSchema {
  const kept: JsonSchema = {};
  const rest: JsonSchema = {};
  for (const [key, value] of Object.entries(isObject(schema) ? schema : {})) {
    if (key === "$schema" || (key === "additionalProperties" && value === false)) continue;
    if (
      PLAIN.has(key) ||
      (key === "format" && FORMATS.has(String(value))) ||
      (key === "minItems" && Number(value) <= 1)
    ) {
      kept[key] = value;
    } else if (["properties", "$defs", "definitions"].includes(key) && isObject(value)) {
      kept[key] = Object.fromEntries(Object.entries(value).map(([name, member]) => [name, outputSchemaOf(member)]));
    } else if (["anyOf", "oneOf", "allOf"].includes(key) && Array.isArray(value)) {
      kept[key === "oneOf" ? "anyOf" : key] = value.map(outputSchemaOf);
    } else if (key === "items" && isObject(value)) kept.items = outputSchemaOf(value);
    else rest[key] = value;
  }
  if ([kept.type].flat().includes("object")) kept.additionalProperties = false;
  if (Object.keys(rest).length > 0) kept.description = withNote(kept.description, rest);
  return kept;
}
