// What the vendors' APIs refuse, whatever the format. None of this shares code with what builds the requests.
import { isObject } from "../../model/json.ts";

/** A request that the real API would answer with a 400. */
export class BrokenRule extends Error {}

export function demand(holds: unknown, rule: string): asserts holds {
  if (!holds) throw new BrokenRule(rule);
}

const MAX_IMAGE_SIDE = 8000;
const MAX_SIDE_AMONG_MANY = 2000;
const MANY_IMAGES = 20;
const MAX_IMAGE_BASE64 = 10 * 2 ** 20;

/** In JSON text, where a whole pair is never escaped unless by choice. */
export function checkCharacters(body: string): void {
  if (!/\\ud[89a-f]/i.test(body)) return;
  JSON.parse(body, (key, value) => {
    demand(
      key.isWellFormed() && (typeof value !== "string" || value.isWellFormed()),
      "The body is not valid JSON: half of a surrogate pair.",
    );
    return value;
  });
}

function isWhole(bytes: Buffer, format: string): boolean {
  if (format === "png") return bytes.toString("latin1", 1, 4) === "PNG" && bytes.includes("IEND");
  if (format === "jpeg") return bytes[0] === 0xff && bytes.includes(Buffer.of(0xff, 0xd9));
  if (format === "gif") return bytes.toString("latin1", 0, 3) === "GIF" && bytes.at(-1) === 0x3b;
  return format === "webp" && bytes.toString("latin1", 8, 12) === "WEBP" && bytes.length >= bytes.readUInt32LE(4) + 8;
}

/** It checks each file's frame without decoding it, and the size of a PNG only. */
export function checkImages(urls: readonly string[]): void {
  for (const url of urls.filter((each) => each.startsWith("data:"))) {
    const [header, format = ""] = /^data:image\/(\w+);base64,/.exec(url) ?? [""];
    const bytes = Buffer.from(url.slice(header.length), "base64");
    demand(isWhole(bytes, format), "The image data does not represent a valid image.");
    demand(url.length - header.length <= MAX_IMAGE_BASE64, "The image is larger than 10 MB.");
    const side = format === "png" ? Math.max(bytes.readUInt32BE(16), bytes.readUInt32BE(20)) : 0;
    const limit = urls.length > MANY_IMAGES ? MAX_SIDE_AMONG_MANY : MAX_IMAGE_SIDE;
    demand(side <= limit, `An image has a side of more than ${limit} pixels.`);
  }
}

function* schemasIn(schema: unknown): Generator<unknown> {
  yield schema;
  if (!isObject(schema)) return;
  const tables = [schema.properties, schema.$defs, schema.definitions, schema.anyOf, schema.oneOf, schema.allOf];
  for (const member of tables.flatMap((table) => Object.values(table ?? {}))) yield* schemasIn(member);
  if (schema.items !== undefined) yield* schemasIn(schema.items);
}

const isOfType = (schema: Record<string, unknown>, type: string): boolean => [schema.type].flat().includes(type);

export function checkFunction(name: string, parameters: unknown, maxNameLength: number): void {
  demand(/^[\w-]+$/.test(name) && name.length <= maxNameLength, `Invalid name for a tool: '${name}'.`);
  const invalid = `Invalid schema for function '${name}'`;
  demand(isObject(parameters) && parameters.type === "object", `${invalid}: it must be of type object.`);
  for (const keyword of ["anyOf", "oneOf", "allOf", "enum", "not"])
    demand(!(keyword in parameters), `${invalid}: it may not have ${keyword} at the top level.`);
  for (const schema of schemasIn(parameters)) {
    demand(isObject(schema), `${invalid}: ${JSON.stringify(schema)} is not a schema.`);
    demand(!isOfType(schema, "array") || schema.items, `${invalid}: array schema missing items.`);
  }
}

export function checkDistinct(names: readonly string[], what: string): void {
  const seen = new Set<string>();
  for (const name of names) {
    demand(!seen.has(name), `Duplicate ${what}: '${name}'.`);
    seen.add(name);
  }
}

export function checkOutputFormat({ schema: root, strict }: { schema?: unknown; strict?: boolean | null }): void {
  const invalid = "Invalid schema for response_format";
  demand(isObject(root) && root.type === "object", `${invalid}: it must be of type object.`);
  for (const schema of strict ? schemasIn(root) : []) {
    demand(isObject(schema) && !schema.oneOf && !schema.allOf, `${invalid}: it is outside the strict subset.`);
    demand(!isOfType(schema, "array") || schema.items, `${invalid}: array schema missing items.`);
    if (!isOfType(schema, "object")) continue;
    demand(schema.additionalProperties === false, `${invalid}: additionalProperties must be false.`);
    for (const name of Object.keys(schema.properties ?? {}))
      demand([schema.required].flat().includes(name), `${invalid}: required must include '${name}'.`);
  }
}

export function checkEffort(effort: unknown): void {
  demand(effort !== "ultra", "Invalid value for the reasoning effort: 'ultra'.");
}
