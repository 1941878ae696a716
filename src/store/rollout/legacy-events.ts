// A legacy rollout has an event of its own for each type of item.
import * as z from "zod";

const text = z.string();
const list = z.array(z.unknown()).nullish();

const McpResult = z.object({ Ok: z.looseObject({ isError: z.boolean().nullish() }).optional(), Err: text.optional() });

/** Each event as the item that a paginated rollout would hold. One without an id is numbered by its reader. */
export const LEGACY_ITEMS = new Map<string, z.ZodType<{ type: string; id?: string }>>(
  Object.entries({
    user_message: z
      .object({ message: text, client_id: text.nullish(), text_elements: list, images: list, local_images: list })
      .transform(({ message, client_id, text_elements, images, local_images }) => ({
        type: "UserMessage",
        client_id,
        content: [
          ...(message.trim() ? [{ type: "text", text: message, text_elements }] : []),
          ...(images ?? []).map((image_url) => ({ type: "image", image_url })),
          ...(local_images ?? []).map((path) => ({ type: "local_image", path })),
        ],
      })),
    agent_message: z
      .object({ message: text, phase: text.nullish() })
      .transform(({ message, phase }) => ({ type: "AgentMessage", content: [{ text: message }], phase })),
    agent_reasoning: z.object({ text }).transform((event) => ({ type: "Reasoning", summary_text: [event.text] })),
    agent_reasoning_raw_content: z
      .object({ text })
      .transform((event) => ({ type: "Reasoning", raw_content: [event.text] })),
    context_compacted: z.object({}).transform(() => ({ type: "ContextCompaction" })),
    web_search_end: z
      .looseObject({ call_id: text })
      .transform((event) => ({ ...event, type: "WebSearch", id: event.call_id })),
    exec_command_end: z.looseObject({ call_id: text }).transform((event) => ({
      status: event.exit_code === 0 ? "completed" : "failed",
      ...event,
      type: "CommandExecution",
      id: event.call_id,
    })),
    patch_apply_end: z.looseObject({ call_id: text }).transform((event) => ({
      status: event.success ? "completed" : "failed",
      ...event,
      type: "FileChange",
      id: event.call_id,
    })),
    mcp_tool_call_end: z
      .object({ call_id: text, invocation: z.looseObject({}), duration: z.unknown().optional(), result: McpResult })
      .transform(({ call_id, invocation, duration, result: { Ok, Err } }) => ({
        ...invocation,
        type: "McpToolCall",
        id: call_id,
        status: Ok && !Ok.isError ? "completed" : "failed",
        result: Ok,
        error: Err === undefined ? null : { message: Err },
        duration,
      })),
    sub_agent_activity: z
      .looseObject({ event_id: text })
      .transform((event) => ({ ...event, type: "SubAgentActivity", id: event.event_id })),
  }),
);
