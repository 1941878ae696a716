import { isObject } from "../json.ts";

const STRICT_KEYWORDS = new Set(
  `$schema $defs definitions $ref type title description enum const anyOf properties required additionalProperties items
  minItems maxItems minLength maxLength pattern format multipleOf minimum maximum exclusiveMinimum exclusiveMaximum`.split(
    /\s+/,
  ),
);
const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);

const membersOf = (table: unknown): unknown[] => (typeof table === "object" && table ? Object.values(table) : []);

function isStrictMember(schema: unknown): boolean {
  if (!isObject(schema) || !Object.keys(schema).every((key) => STRICT_KEYWORDS.has(key))) return false;
  const { type, $ref, anyOf, properties, required, additionalProperties, items, format } = schema;
  if ($ref ? Object.keys(schema).length > 1 : !type && !anyOf) return false;
  if (format !== undefined && !FORMATS.has(format as string)) return false;
  const types = [type].flat();
  if (types.includes("array") && !isStrictMember(items)) return false;
  if (types.includes("object")) {
    const needed = new Set(membersOf(required));
    if (additionalProperties !== false || !isObject(properties)) return false;
    if (!Object.keys(properties).every((name) => needed.delete(name)) || needed.size > 0) return false;
  }
  return [properties, anyOf, schema.$defs, schema.definitions].flatMap(membersOf).every(isStrictMember);
}

/** Whether OpenAI takes an output schema with `strict: true`. Heddle checks the answer against it either way. */
export const isStrict = (schema: Record<string, unknown>): boolean =>
  schema.type === "object" && !schema.anyOf && isStrictMember(schema);
