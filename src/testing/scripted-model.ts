// A model endpoint on loopback whose replies come from a function.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../protocol/errors.ts";
import { anthropic } from "./anthropic.ts";
import { chat } from "./chat.ts";
import type { Dialect } from "./dialect.ts";
import { responses } from "./responses.ts";
import { BrokenRule, checkCharacters } from "./rules/rule.ts";
import { type Script, type ScriptRequest, type Step, say } from "./steps.ts";

type WireApi = "responses" | "chat" | "anthropic";

export interface ScriptedModel extends AsyncDisposable {
  /** The provider's `base_url`. */
  readonly url: string;
  /** Config overrides that point a thread at this model. */
  readonly config: {
    model: string;
    model_provider: string;
    model_providers: { scripted: { name: string; base_url: string; wire_api: WireApi } };
  };
  /** Every request so far, unless `record` is off. */
  readonly requests: ScriptRequest[];
  /** The rule that each refused request broke. A turn may have recovered from it. */
  readonly refusals: string[];
  /** May be replaced at any time. */
  script: Script;
  close(): Promise<void>;
}

export interface ScriptedModelOptions {
  record?: boolean;
  /** The format that `config` selects. The endpoint answers all three. */
  wireApi?: WireApi;
  /** Whether to answer with a 400, as the vendors' APIs do, a request that breaks one of their rules. On by default. */
  enforceRules?: boolean;
}

const DIALECTS = new Map([
  ["responses", responses],
  ["completions", chat],
  ["messages", anthropic],
]);

async function play(dialect: Dialect, request: ScriptRequest, steps: Step[], res: ServerResponse): Promise<void> {
  res.writeHead(200, { "content-type": "text/event-stream" });
  const reply = dialect.begin((event) => {
    if (typeof event === "string") res.write(`data: ${event}\n\n`);
    else res.write(`${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }, request);
  for (const step of steps) {
    if ("until" in step) await (typeof step.until === "number" ? sleep(step.until, null, { ref: false }) : step.until);
    else if ("pieces" in step) reply.say(step.pieces);
    else if (step.item.type === "reasoning" && reply.think) reply.think(step.item);
    else reply.item(step.item);
  }
  reply.end();
  res.end();
}

/** Starts the endpoint. A script that throws fails its turn at once, with the script's message. */
export async function startModel(
  script: Script = () => [say("ok")],
  { record = true, wireApi = "responses", enforceRules = true }: ScriptedModelOptions = {},
): Promise<ScriptedModel> {
  async function answer(req: IncomingMessage, res: ServerResponse): Promise<void> {
    const dialect = DIALECTS.get(/(\w+)(\?.*)?$/.exec(req.url ?? "")?.[1] ?? "");
    if (req.method !== "POST" || !dialect) return void res.writeHead(404).end();
    const body = await text(req);
    const request: ScriptRequest = JSON.parse(body);
    request.input = dialect.inputOf(request);
    Object.defineProperty(request, "headers", { value: req.headers });
    if (record) model.requests.push(request);
    if (enforceRules) {
      checkCharacters(body);
      dialect.check(request);
    }
    const steps = await model.script(request, res);
    if (steps) await play(dialect, request, steps, res);
  }

  const server = createServer((req, res) =>
    answer(req, res).catch((error: unknown) => {
      const broken = error instanceof BrokenRule;
      if (broken) model.refusals.push(error.message);
      const message = broken ? error.message : `The script failed: ${messageOf(error)}`;
      if (res.headersSent) res.destroy();
      else res.writeHead(400).end(JSON.stringify({ error: { type: "invalid_request_error", message } }));
    }),
  );
  await once(server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
  const close = (): Promise<void> =>
    new Promise((resolve) => {
      server.close(() => resolve()).closeAllConnections();
    });
  const model: ScriptedModel = {
    url,
    config: {
      model: "scripted",
      model_provider: "scripted",
      model_providers: { scripted: { name: "Scripted", base_url: url, wire_api: wireApi } },
    },
    requests: [],
    refusals: [],
    script,
    close,
    [Symbol.asyncDispose]: close,
  };
  return model;
}
