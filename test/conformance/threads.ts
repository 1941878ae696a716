// Making threads and reading them back.
import { pause, say, textsOf } from "../../src/testing/index.ts";
import { echo, gate, lastUserText } from "../support/site.ts";

export const UNKNOWN_ID = "01900000-0000-7000-8000-000000000000";

/** As `echo`, but a turn that "hold" keeps open goes on at `release()`. */
export function releasableEcho() {
  const { opened, open } = gate();
  const script = (request) =>
    lastUserText(request) === "hold" ? [say("partial"), pause(opened), say("re:hold")] : echo(request);
  return { script, release: open };
}

/** Starts a turn that `echo` keeps open, and returns its id once the partial answer has arrived. */
export async function hold(client, threadId: string): Promise<string> {
  const turnId = await client.begin(threadId, "hold");
  await client.waitFor("item/completed", (done) => done.turnId === turnId && done.item.type === "agentMessage");
  return turnId;
}

/** Starts a thread and runs one turn for each text. */
export async function seed(client, texts: string[], params = {}) {
  const threadId: string = await client.start(params);
  const turnIds: string[] = [];
  for (const text of texts) turnIds.push((await client.turn(threadId, text)).id);
  return { threadId, turnIds };
}

export const textOf = (item): string => item.text ?? item.content?.[0]?.text ?? item.type;

/** The text of every item of some turns, in order. */
export const transcript = (turns): string[] => turns.flatMap((turn) => turn.items.map(textOf));

export const readThread = async (client, threadId: string) => (await client.call("thread/read", { threadId })).thread;

export const turnsOf = async (client, threadId: string) =>
  (await client.call("thread/turns/list", { threadId, sortDirection: "asc", itemsView: "full" })).data;

export const listed = async (client, params = {}): Promise<string[]> =>
  (await client.call("thread/list", params)).data.map((thread) => thread.id);

export const loaded = async (client): Promise<string[]> => (await client.call("thread/loaded/list")).data;

/** Follows `nextCursor` to the end, and returns each page's data. */
export async function pages(client, method: string, params: object) {
  const all: any[][] = [];
  let cursor = null;
  do {
    const page = await client.call(method, { ...params, cursor });
    if (page.data.length > 0) all.push(page.data);
    cursor = page.nextCursor;
  } while (cursor);
  return all;
}

/** Which of `texts` the model's latest request holds as whole user or assistant messages, in its order. */
export const heard = (model, texts: string[]): string[] =>
  model.requests
    .at(-1)
    .input.filter((item) => item.role === "user" || item.role === "assistant")
    .map((item) => textsOf({ input: [item] }, item.role)[0])
    .filter((text) => texts.includes(text));

export const dynamicTool = (name: string, extra = {}) => ({
  type: "function",
  name,
  description: "A tool.",
  inputSchema: { type: "object", properties: {} },
  ...extra,
});

export const assistantItem = (text: string) => ({
  type: "message",
  role: "assistant",
  content: [{ type: "output_text", text }],
});
