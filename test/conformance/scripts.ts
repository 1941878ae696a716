// Scripts for the model, and ways to read what it was sent.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expect } from "vitest";
import { raw, say } from "../../src/testing/index.ts";
import { shell } from "../support/agents.ts";

/** One entry for each request (its steps, or a script), and then "done" for ever. */
export function replies(...entries) {
  return (request, res) => {
    const entry = entries.shift() ?? [say("done")];
    return typeof entry === "function" ? entry(request, res) : entry;
  };
}

export const httpError =
  (status: number, error: object = { message: "scripted failure" }) =>
  (_, res) =>
    void res.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ error }));

/** Answers with exactly these events, and closes the stream. */
export function sse(res, events: any[]): void {
  res.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    if (event.type) res.write(`event: ${event.type}\n`);
    res.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
  }
  res.end();
}

/** A reply of the Responses API that has these events after `response.created`. */
export const events =
  (...list) =>
  (_, res) =>
    sse(res, [{ type: "response.created", response: { id: `resp_${randomUUID()}` } }, ...list]);

export const escalated = (cmd: string) =>
  shell(cmd, { sandbox_permissions: "require_escalated", justification: "needs to write" });
export const patchText = (...lines: string[]) => ["*** Begin Patch", ...lines, "*** End Patch", ""].join("\n");
export const patch = (...lines: string[]) =>
  raw({
    type: "custom_tool_call",
    call_id: `call_${randomUUID().slice(0, 8)}`,
    name: "apply_patch",
    input: patchText(...lines),
  });

/** A table for config.toml that runs mcp-server.mjs. */
export const mcpTable = (name: string, keys = "") =>
  `\n[mcp_servers.${name}]\ncommand = ${JSON.stringify(process.execPath)}\nargs = [${JSON.stringify(join(import.meta.dirname, "mcp-server.mjs"))}]\n${keys}\n`;

/** The tools on offer, as "name" or "namespace.name". */
export const toolNames = (request): string[] =>
  request.tools.flatMap((tool) => tool.tools?.map(({ name }) => `${tool.name}.${name}`) ?? [tool.name]);

/** The text that the model got back for one of its calls. */
function outputOf(model, step): string {
  const { output } = model.requests
    .flatMap((request) => request.input)
    .find((item) => item.type?.endsWith("_output") && item.call_id === step.item.call_id);
  return Array.isArray(output) ? output.map((part) => part.text ?? "").join("\n") : output;
}

/** Has the model of one thread give these replies, each a step or an array of steps. Other threads keep their script. */
export function direct(model, threadId: string, ...steps) {
  const [own, others] = [replies(...steps.map((step) => [step].flat())), model.script];
  model.script = (request, res) => (request.headers["thread-id"] === threadId ? own : others)(request, res);
}

/** Runs one turn in which the model makes these calls, and returns their outputs. */
export async function perform(client, model, threadId: string, ...steps): Promise<string[]> {
  direct(model, threadId, ...steps);
  expect(await client.turn(threadId)).toMatchObject({ status: "completed", error: null });
  return steps.flat().map((step) => outputOf(model, step));
}
