// The scripted model's side of the Responses API.
import { type Dialect, INPUT_TOKENS, OUTPUT_TOKENS } from "./dialect.ts";
import { checkResponses } from "./rules/responses.ts";
import { nextId, type ScriptItem, type ScriptRequest } from "./steps.ts";

const usage = {
  input_tokens: INPUT_TOKENS,
  input_tokens_details: { cached_tokens: 0 },
  output_tokens: OUTPUT_TOKENS,
  output_tokens_details: { reasoning_tokens: 0 },
  total_tokens: INPUT_TOKENS + OUTPUT_TOKENS,
};

export const responses: Dialect = {
  inputOf: (body) => (body as ScriptRequest).input,
  check: checkResponses,
  begin(send) {
    const id = nextId("resp");
    const output: ScriptItem[] = [];
    const stream = (begun: ScriptItem, pieces: string[], item: ScriptItem): void => {
      const output_index = output.push(item) - 1;
      send({ type: "response.output_item.added", output_index, item: begun });
      for (const delta of pieces) {
        send({ type: "response.output_text.delta", item_id: item.id, output_index, content_index: 0, delta });
      }
      send({ type: "response.output_item.done", output_index, item });
    };
    send({ type: "response.created", response: { id } });
    return {
      say(pieces): void {
        const begun = { type: "message", role: "assistant", id: nextId("msg"), content: [] };
        stream(begun, pieces, { ...begun, content: [{ type: "output_text", text: pieces.join("") }] });
      },
      item(fields): void {
        const item = { id: nextId("item"), ...fields };
        stream(item, [], item);
      },
      end: () => send({ type: "response.completed", response: { id, status: "completed", output, usage } }),
    };
  },
};
