// The workspace tools as the model is offered them. This is loaded at start-up, so it holds plain data only.
import type { FunctionSpec, JsonSchema, ToolSpec } from "../../protocol/model-items.ts";
import { PATCH_GRAMMAR } from "../patch/grammar.ts";

const field = (type: string, description: string): JsonSchema => ({ type, description });

const object = (properties: Record<string, JsonSchema>, required: string[]): JsonSchema => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});

const tool = (name: string, description: string, parameters: JsonSchema): FunctionSpec => ({
  type: "function",
  name,
  description,
  parameters,
  strict: false,
});

const MAX_OUTPUT_TOKENS = field("integer", "Longer output loses its middle. Default 10000.");

export const WORKSPACE_TOOL_SPECS: readonly ToolSpec[] = [
  tool(
    "exec_command",
    "Runs a shell command. One that outlasts yield_time_ms keeps running, and you get a session ID for write_stdin.",
    object(
      {
        cmd: field("string", "The shell script."),
        workdir: field("string", "Where to run it. Default: the working folder."),
        shell: field("string", "Default: the user's shell."),
        login: field("boolean", "Load the user's profile. Default true."),
        tty: field("boolean", "Run in a terminal, which a command needs to take input."),
        yield_time_ms: field("integer", "How long to wait, 250 to 30000. Default 10000."),
        max_output_tokens: MAX_OUTPUT_TOKENS,
        sandbox_permissions: {
          ...field("string", "require_escalated asks for approval to run outside the sandbox."),
          enum: ["use_default", "require_escalated"],
        },
        justification: field("string", "With require_escalated: the reason, for whoever approves."),
      },
      ["cmd"],
    ),
  ),
  tool(
    "write_stdin",
    "Types into a running command, or just waits on it, and returns its new output.",
    object(
      {
        session_id: field("integer", "From exec_command."),
        chars: field("string", "What to type; \\u0003 interrupts. Leave it out to wait."),
        yield_time_ms: field("integer", "How long to wait: up to 30000 after typing, otherwise up to 300000."),
        max_output_tokens: MAX_OUTPUT_TOKENS,
      },
      ["session_id"],
    ),
  ),
  {
    type: "custom",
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
    format: { type: "grammar", syntax: "lark", definition: PATCH_GRAMMAR },
  },
  tool("view_image", "Shows you a PNG, JPEG, GIF or WebP file.", object({ path: { type: "string" } }, ["path"])),
  tool(
    "update_plan",
    "Shows the user your plan for a task of several steps. Send the whole plan each time.",
    object(
      {
        explanation: { type: "string" },
        plan: {
          type: "array",
          items: object(
            { step: { type: "string" }, status: { type: "string", enum: ["pending", "in_progress", "completed"] } },
            ["step", "status"],
          ),
        },
      },
      ["plan"],
    ),
  ),
];
