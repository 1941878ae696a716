import { toStrictJsonSchema } from "openai/lib/transform";
import { expect, test } from "vitest";
import * as z from "zod";
import * as mini from "zod/mini";
import { agent, tool } from "../../src/index.ts";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";

const formatOf = (output) => agent({ instructions: "", output }).output;

const Tree = z.object({
  note: z.string().optional(),
  get below() {
    return z.array(Tree);
  },
});
const Nested = z.array(z.union([z.number(), z.lazy(() => Nested)]));
const Shape = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("a"), size: z.number().optional() }),
  z.object({ kind: z.literal("b"), size: z.number().nullable() }),
]);

test.each([
  [
    "an optional field",
    z.object({ a: z.string().optional(), b: z.string().nullable() }),
    { a: null, b: null },
    { b: null },
  ],
  [
    "a default and a transform",
    z.object({ a: z.int().default(3), b: z.url().transform((url) => url.length) }),
    { a: null, b: "a://b" },
    { a: 3, b: 5 },
  ],
  ["an enum as the root", z.enum(["yes", "no"]), { value: "no" }, "no"],
  ["a nullable root", z.object({ a: z.boolean() }).nullable(), { value: null }, null],
  [
    "a tagged union",
    z.array(Shape),
    {
      value: [
        { kind: "a", size: null },
        { kind: "b", size: null },
      ],
    },
    [{ kind: "a" }, { kind: "b", size: null }],
  ],
  [
    "a recursive object",
    Tree,
    { note: "n", below: [{ note: null, below: [] }] },
    { note: "n", below: [{ below: [] }] },
  ],
  ["a recursive array", Nested, { value: [1, [2, []]] }, [1, [2, []]]],
  [
    "a named schema",
    z.object({ a: z.string().optional() }).meta({ id: "Named" }).array(),
    { value: [{ a: null }] },
    [{}],
  ],
  ["zod/mini", mini.object({ a: mini.optional(mini.string()) }), { a: null }, {}],
])("%s is strict as OpenAI's SDK judges it, and decodes to its own type", async (_, schema, written, decoded) => {
  const { jsonSchema, decode } = formatOf(schema);
  expect(toStrictJsonSchema(jsonSchema as never)).toEqual(jsonSchema);
  expect(await (await compileOutputSchema(jsonSchema!)).mismatchOf(JSON.stringify(written))).toBeNull();
  expect(await decode(JSON.stringify(written))).toStrictEqual(decoded);
});

test.each([
  [z.object({ a: z.array(z.record(z.string(), z.number())) }), /output\.a\[\] is a record/],
  [z.tuple([z.string()]), /a tuple/],
  [z.object({ a: z.unknown() }), /no fixed type/],
  [z.object({ a: z.date() }), /no JSON Schema: Date/],
  [{ type: "object" }, /must be a zod 4 schema/],
])("a schema that no model can be held to is refused where it is defined (%#)", (schema, message) => {
  expect(() => formatOf(schema)).toThrow(message);
});

test("a refinement that JSON Schema cannot express still fails the answer", async () => {
  const { decode } = formatOf(z.object({ a: z.number().refine((a) => a % 2 === 1, "must be odd") }));
  await expect(decode('{"a":2}')).rejects.toThrow(/does not match the output schema: a: must be odd/);
});

test("a tool needs an object as its input and a name that a model can call", () => {
  expect(() => tool({ description: "", input: z.string(), run: String })).toThrow(/must be an object/);
  const fine = tool({ description: "", input: z.object({}), run: String });
  expect(() => agent({ instructions: "", tools: { "no spaces": fine } })).toThrow(/name must match/);
});
