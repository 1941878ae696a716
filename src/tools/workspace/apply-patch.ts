import * as z from "zod";
import type { Environment } from "../../environment/environment.ts";
import { PATCH_GRAMMAR } from "../patch/grammar.ts";
import { defineTool, type ToolContext } from "../tool.ts";

/** The patcher loads at its first use. */
export const runPatch = async (
  patch: string,
  cwd: string,
  environment: Environment,
  context: ToolContext,
): Promise<string> => (await import("../patch/run-patch.ts")).runPatch(patch, cwd, environment, context);

export const applyPatch = defineTool({
  name: "apply_patch",
  description: `Edits files, all or nothing. The input is a patch in this form:
*** Begin Patch
*** Add File: path
+each line of the new file
*** Update File: path
*** Move to: optional new path
@@ optional earlier line, such as the enclosing function's first
 unchanged line (give about three on each side)
-removed line
+added line
*** Delete File: path
*** End Patch
Start each hunk with @@, in file order. "*** End of File" after a hunk ties it to the end.`,
  input: z.object({ input: z.string() }),
  grammar: { type: "grammar", syntax: "lark", definition: PATCH_GRAMMAR },
  async run({ input }, context) {
    const environment = await context.environment();
    return runPatch(input, environment.cwd, environment, context);
  },
});
