// An agent's output schema in the subset of JSON Schema that OpenAI's strict mode takes, and the way back from it.
import { HeddleError, invalidParams } from "../protocol/errors.ts";
import { type JsonNode, jsonSchemaOf, parse, type Schema } from "./schema.ts";

export interface OutputFormat<Output> {
  jsonSchema: JsonNode | null;
  decode(answer: string): Promise<Output>;
}

const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);
/** Where a root goes when it has to be wrapped, so that what refers to it still can. */
const ROOT_NAME = "__root";

const mapValues = (table: object, change: (node: JsonNode, key: string) => JsonNode): Record<string, JsonNode> =>
  Object.fromEntries(Object.entries(table).map(([key, node]) => [key, change(node, key)]));

const branchesOf = ({ anyOf, oneOf }: JsonNode): JsonNode[] | undefined => anyOf ?? oneOf;

function refusalOf(node: JsonNode): string | undefined {
  if (node.allOf) return "an intersection; use .extend()";
  if (node.prefixItems) return "a tuple; use an object or an array";
  if (node.type === "object" && !node.properties) return "a record; use an array of objects with a key and a value";
  if (!(node.type || node.$ref || node.enum || branchesOf(node))) return "of no fixed type; give it one";
  return undefined;
}

/** Strict mode has no optional field, so null stands for absence. */
function strict(node: JsonNode, path: string, rootRef: string): JsonNode {
  const refusal = refusalOf(node);
  if (refusal) throw invalidParams(`Models cannot be held to this schema: ${path} is ${refusal}.`);
  const below = (child: JsonNode, step = ""): JsonNode => strict(child, path + step, rootRef);
  if (node.$ref) return { $ref: node.$ref === "#" ? rootRef : node.$ref };
  const { default: _default, oneOf: _oneOf, contentEncoding: _encoding, format, properties, ...kept } = node;
  const branches = branchesOf(node);
  if (branches) kept.anyOf = branches.map((branch) => below(branch));
  if (node.items) kept.items = below(node.items as JsonNode, "[]");
  if (format && FORMATS.has(format)) kept.format = format;
  if (!properties) return kept;
  const fields = mapValues(properties, (field, key) =>
    node.required?.includes(key) ? below(field, `.${key}`) : { anyOf: [below(field, `.${key}`), { type: "null" }] },
  );
  return { ...kept, properties: fields, required: Object.keys(fields), additionalProperties: false };
}

/** The plain schemas of which a value must fit one. */
function alternatives(node: JsonNode, root: JsonNode): JsonNode[] {
  if (node.$ref) return alternatives(root.$defs?.[node.$ref.slice("#/$defs/".length)] ?? root, root);
  return branchesOf(node)?.flatMap((branch) => alternatives(branch, root)) ?? [node];
}

function hasShape({ properties }: JsonNode, value: Record<string, unknown>): boolean {
  const fields = Object.entries(properties ?? {}) as [string, JsonNode][];
  const fits = ([key, { const: tag }]: [string, JsonNode]): boolean =>
    key in value && (tag === undefined || value[key] === null || value[key] === tag);
  return fields.length === Object.keys(value).length && fields.every(fits);
}

/** Takes out each null that stands for absence. */
function withoutAbsent(value: unknown, node: JsonNode, root: JsonNode): unknown {
  if (typeof value !== "object" || value === null) return value;
  const options = alternatives(node, root);
  if (Array.isArray(value)) {
    const anyOf = options.flatMap(({ items }) => (items ? [items as JsonNode] : []));
    return value.map((item) => withoutAbsent(item, { anyOf }, root));
  }
  const shapes = options.filter((option) => hasShape(option, value as Record<string, unknown>));
  const entries = Object.entries(value).flatMap(([key, item]) => {
    const field = { anyOf: shapes.map(({ properties }) => properties?.[key] as JsonNode) };
    const absent = item === null && !alternatives(field, root).some(({ type }) => [type].flat().includes("null"));
    return absent ? [] : [[key, withoutAbsent(item, field, root)]];
  });
  return Object.fromEntries(entries);
}

function parseJson(answer: string): { value?: unknown } {
  try {
    return JSON.parse(answer);
  } catch (cause) {
    throw new HeddleError("turn_failed", "The answer is not JSON. Was its turn run with another agent?", { cause });
  }
}

export function outputFormat<Output>(schema: Schema<Output>): OutputFormat<Output> {
  const root = jsonSchemaOf(schema, "An agent's output");
  const { $defs = {}, ...body } = root;
  // The root must be an object, so any other becomes the `value` of one.
  const wrapped = body.type !== "object";
  const refersToRoot = wrapped && JSON.stringify(root).includes('"$ref":"#"');
  const rootRef = wrapped ? `#/$defs/${ROOT_NAME}` : "#";
  const definitions = mapValues({ ...$defs, ...(refersToRoot && { [ROOT_NAME]: body }) }, (node, name) =>
    strict(node, name, rootRef),
  );
  const inner = strict(body, "output", rootRef);
  const outer: JsonNode = wrapped
    ? { type: "object", properties: { value: inner }, required: ["value"], additionalProperties: false }
    : inner;
  return {
    jsonSchema: Object.keys(definitions).length > 0 ? { ...outer, $defs: definitions } : outer,
    async decode(answer) {
      const json = parseJson(answer);
      const value = withoutAbsent(wrapped ? json?.value : json, body, root);
      return parse(schema, value, "The answer does not match the output schema");
    },
  };
}
