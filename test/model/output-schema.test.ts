import { expect, test } from "vitest";
import * as z from "zod";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";

const Report = z.object({ bugs: z.array(z.string()), at: z.tuple([z.int(), z.int()]), owner: z.email().nullable() });

test.each(["draft-07", "draft-2020-12"] as const)(
  "zod's %s schema accepts what fits and names what does not",
  async (target) => {
    const { mismatchOf: check } = await compileOutputSchema(z.toJSONSchema(Report, { target }));
    expect(await check('{"bugs":[],"at":[1,2],"owner":null}')).toBeNull();
    const mismatch = await check('{"bugs":[7],"at":[1,"2"],"owner":"nobody","extra":1}');
    for (const part of ["answer/bugs/0 must be string", "answer/at/1", "answer/owner", '"extra"'])
      expect(mismatch).toContain(part);
    expect(await check("Sure! Here it is.")).toContain("is not JSON");
  },
);

test("schemas that share an $id stay apart, and $async does not switch the check off", async () => {
  const { mismatchOf: text } = await compileOutputSchema({ $id: "same", type: "string" });
  const { mismatchOf: number } = await compileOutputSchema({ $id: "same", type: "number", $async: true });
  expect(await Promise.all([text("1"), number("1"), number('"a"')])).toEqual([
    "answer must be string",
    null,
    "answer must be number",
  ]);
});

test.each([{ type: "thing" }, { $ref: "#/$defs/missing" }, { pattern: "(" }, { title: "x".repeat(2 ** 20) }])(
  "unusable schema %# is refused",
  async (schema) => {
    await expect(compileOutputSchema(schema)).rejects.toMatchObject({ code: "invalid_params" });
  },
);

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });
const expression = { $ref: "#/$defs/expression" };
const operations = ["add", "sub", "mul", "div"].map((op) =>
  object({ op: { const: op }, left: expression, right: expression }),
);
const EXPRESSION = { ...expression, $defs: { expression: { anyOf: [...operations, { type: "number" }] } } };
const nested = (leaf: unknown) =>
  JSON.stringify(Array.from({ length: 20 }).reduce((left) => ({ op: "div", left, right: 2 }), leaf));

test("a deep answer to a recursive union is accepted when it fits, and has its error named when it does not", async () => {
  const { mismatchOf } = await compileOutputSchema(EXPRESSION);
  expect(await mismatchOf(nested(1))).toBeNull();
  expect(await mismatchOf(nested("one"))).toContain("must be");
});

test("a pattern that backtracks for ever fails its own check, and another is served meanwhile", async () => {
  const { mismatchOf } = await compileOutputSchema({ type: "string", pattern: "^(a+)+$" });
  const endless = mismatchOf(`"${"a".repeat(60)}!"`);
  expect(await Promise.race([endless, mismatchOf('"aaa"')])).toBeNull();
  expect(await endless).toContain("checking the answer took more than 10 s");
});
