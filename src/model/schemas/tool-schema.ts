// Tools come with whatever JSON Schema their authors wrote, and one that a provider cannot read gets the whole request
// refused. This gives the part that all of them take. The rest moves into descriptions, where the model still sees it.
import type { JsonSchema } from "../../protocol/model-items.ts";
import { isObject } from "../json.ts";

const TYPES = new Set(["object", "array", "string", "number", "integer", "boolean", "null"]);
const DROPPED = new Set(["$schema", "$id", "$comment"]);
const NOT_AT_THE_TOP = ["anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref"];
/** llama.cpp needs both anchors, and neither it nor OpenAI reads lookarounds or Unicode properties. */
const PORTABLE_PATTERN = /^\^(?!.*(\(\?|\\[pPk1-9])).*\$$/s;
const LOCAL_REFERENCE = /^#\/(\$defs|definitions)\/([^/]+)$/;

const isText = (value: unknown): boolean => typeof value === "string";
const isNumber = (value: unknown): boolean => typeof value === "number";

/** The keywords that hold no schema, each with the values that it may have. */
const PLAIN: Record<string, (value: unknown) => boolean> = {
  type: (value) => [value].flat().length > 0 && [value].flat().every((type) => TYPES.has(type as string)),
  required: (value) => Array.isArray(value) && value.every(isText),
  enum: (value) => Array.isArray(value) && value.length > 0,
  pattern: (value) => typeof value === "string" && PORTABLE_PATTERN.test(value),
  const: () => true,
  default: () => true,
  additionalProperties: (value) => typeof value === "boolean",
  ...Object.fromEntries(["title", "description", "format"].map((name) => [name, isText])),
  ...Object.fromEntries(
    [
      "minimum",
      "maximum",
      "exclusiveMinimum",
      "exclusiveMaximum",
      "minLength",
      "maxLength",
      "minItems",
      "maxItems",
    ].map((name) => [name, isNumber]),
  ),
};

export const withNote = (description: unknown, rest: JsonSchema): string =>
  [description, `Must also satisfy: ${JSON.stringify(rest)}`].filter(Boolean).join("\n\n");

function resolves(reference: unknown, root: JsonSchema): boolean {
  const [, table = "", name = ""] = LOCAL_REFERENCE.exec(String(reference)) ?? [];
  return isObject(root[table]) && Object.hasOwn(root[table], name);
}

function portable(schema: unknown, root: JsonSchema): JsonSchema {
  const kept: JsonSchema = {};
  const rest: JsonSchema = {};
  const member = (value: unknown): JsonSchema => portable(value, root);
  for (const [key, value] of Object.entries(isObject(schema) ? schema : {})) {
    if (DROPPED.has(key)) continue;
    if (schema === root && NOT_AT_THE_TOP.includes(key)) rest[key] = value;
    else if (key === "$ref" ? resolves(value, root) : Object.hasOwn(PLAIN, key) && PLAIN[key]?.(value))
      kept[key] = value;
    else if (["properties", "$defs", "definitions"].includes(key) && isObject(value)) {
      kept[key] = Object.fromEntries(Object.entries(value).map(([name, each]) => [name, member(each)]));
    } else if (["anyOf", "oneOf", "allOf"].includes(key) && Array.isArray(value) && value.length > 0) {
      kept[key] = value.map(member);
    } else if (["items", "additionalProperties"].includes(key) && isObject(value)) kept[key] = member(value);
    else rest[key] = value;
  }
  const types = [kept.type].flat();
  if (types.includes("array")) kept.items ??= {};
  if (Object.keys(rest).length > 0) kept.description = withNote(kept.description, rest);
  return kept;
}

export function toolSchemaOf(schema: JsonSchema): JsonSchema {
  const kept = portable(schema, schema);
  return { ...kept, type: "object", properties: kept.properties ?? {} };
}
