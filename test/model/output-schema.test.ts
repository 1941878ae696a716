import { expect, test } from "vitest";
import * as z from "zod";
import { compileOutputSchema } from "../../src/tools/output-schema.ts";

const Report = z.object({ bugs: z.array(z.string()), at: z.tuple([z.int(), z.int()]), owner: z.email().nullable() });

test.each(["draft-07", "draft-2020-12"] as const)(
  "zod's %s schema accepts what fits and names what does not",
  async (target) => {
    const check = await compileOutputSchema(z.toJSONSchema(Report, { target }));
    expect(check('{"bugs":[],"at":[1,2],"owner":null}')).toBeNull();
    const mismatch = check('{"bugs":[7],"at":[1,"2"],"owner":"nobody","extra":1}');
    for (const part of ["answer/bugs/0 must be string", "answer/at/1", "answer/owner", '"extra"'])
      expect(mismatch).toContain(part);
    expect(check("Sure! Here it is.")).toContain("is not JSON");
  },
);

test("schemas that share an $id stay apart, and $async does not switch the check off", async () => {
  const text = await compileOutputSchema({ $id: "same", type: "string" });
  const number = await compileOutputSchema({ $id: "same", type: "number", $async: true });
  expect([text("1"), number("1"), number('"a"')]).toEqual(["answer must be string", null, "answer must be number"]);
});

test.each([{ type: "thing" }, { $ref: "#/$defs/missing" }, { pattern: "(" }, { title: "x".repeat(2 ** 20) }])(
  "unusable schema %# is refused",
  async (schema) => {
    await expect(compileOutputSchema(schema)).rejects.toMatchObject({ code: "invalid_params" });
  },
);
