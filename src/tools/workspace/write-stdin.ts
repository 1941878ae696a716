import * as z from "zod";
import { invalidParams } from "../../protocol/errors.ts";
import { defineTool } from "../tool.ts";
import { clampYield, MaxOutputTokens, YIELD_MS } from "./fields.ts";

const CTRL_C = "\u0003";

export const writeStdin = defineTool({
  name: "write_stdin",
  description: "Types into a running command, or just waits on it, and returns its new output.",
  input: z.object({
    session_id: z.number().describe("From exec_command."),
    chars: z.string().optional().describe("What to type; \\u0003 interrupts. Leave it out to wait."),
    yield_time_ms: z
      .number()
      .optional()
      .describe("How long to wait: up to 30000 after typing, otherwise up to 300000."),
    max_output_tokens: MaxOutputTokens,
  }),
  run({ session_id, chars: stdin = "", yield_time_ms, max_output_tokens }, context) {
    const session = context.commands.find(String(session_id));
    if (!session) throw invalidParams(`There is no session with ID ${session_id}: its command has ended.`);
    if (stdin && !session.exit) {
      if (session.hasTerminal) session.type(stdin);
      else if (stdin === CTRL_C) session.interrupt();
      else throw invalidParams(`Session ${session_id} takes no input. Run the command again with tty: true.`);
    }
    const { id: itemId, processId } = session.item;
    if (!session.exit) context.notify("item/commandExecution/terminalInteraction", { itemId, processId, stdin });
    const yieldMs = stdin
      ? clampYield(yield_time_ms ?? YIELD_MS.least)
      : clampYield(yield_time_ms ?? YIELD_MS.polling, YIELD_MS.mostPolling);
    return context.commands.attend(session, yieldMs, max_output_tokens, context);
  },
});
