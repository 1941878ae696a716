// `heddle doctor --live`: one small turn on the configured model, through the same path as any other.
import { mkdtempDisposableSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { RpcClient } from "../client/rpc-client.ts";
import { invalidRequest } from "../protocol/errors.ts";
import type { Turn } from "../protocol/items.ts";
import { isCall, type ModelItem, type TokenUsage } from "../protocol/model-items.ts";
import type { ThreadConfig } from "../protocol/runtime.ts";
import { type ConfigFlags, withServer } from "./channel.ts";

const PROMPT = "Run `echo ready` with your shell tool, then answer with what it printed.";
/** A model that goes on past this would only spend money. */
const MAX_CALLS = 5;

export interface LiveTurn {
  turn: Turn;
  calls: string[];
  usage: TokenUsage | null;
  warnings: string[];
}

/** The user's hooks and MCP servers do not run, and a failure is shown at once. */
const quietConfig = ({ runtime }: ThreadConfig): Record<string, unknown> => ({
  features: { hooks: false },
  agents: { enabled: false },
  mcp_servers: Object.fromEntries(runtime.mcpServers.map(({ name }) => [name, { enabled: false }])),
  model_providers: { [runtime.provider.id]: { request_max_retries: 0, stream_max_retries: 0 } },
});

async function takeTurn(rpc: RpcClient, config: ThreadConfig, cwd: string): Promise<LiveTurn> {
  const { thread } = await rpc.request("thread/start", {
    cwd,
    ephemeral: true,
    sandbox: "read-only",
    approvalPolicy: "never",
    experimentalRawEvents: true,
    config: quietConfig(config),
  });
  const seen: Omit<LiveTurn, "turn"> = { calls: [], usage: null, warnings: [] };
  const ended = Promise.withResolvers<Turn>();
  rpc.listen(({ method, params = {} }) => {
    const { item, message, tokenUsage, turn } = params as {
      item: ModelItem;
      message: string;
      tokenUsage: TokenUsage;
      turn: Turn;
    };
    if (method === "warning") seen.warnings.push(message);
    else if (method === "thread/tokenUsage/updated") seen.usage = tokenUsage;
    else if (method === "turn/completed") ended.resolve(turn);
    else if (method === "rawResponseItem/completed" && isCall(item) && seen.calls.push(item.name) > MAX_CALLS)
      ended.reject(invalidRequest(`The model made more than ${MAX_CALLS} calls for one command, and was stopped.`));
  });
  await rpc.request("turn/start", { threadId: thread.id, input: [{ type: "text", text: PROMPT }] });
  const turn = await ended.promise;
  return { ...seen, turn };
}

export async function runLiveTurn(flags: ConfigFlags, config: ThreadConfig): Promise<LiveTurn> {
  using empty = mkdtempDisposableSync(join(tmpdir(), "heddle-doctor-"));
  return await withServer(flags, (rpc) => takeTurn(rpc, config, empty.path));
}

// Each check returns what it found, or throws a problem whose message holds the remedy.

export function checkAnswer({ turn, warnings }: LiveTurn): string {
  const notes = warnings.map((warning) => `\nwarning: ${warning}`).join("");
  if (turn.error) throw invalidRequest(turn.error.message + notes);
  return `it answered in ${((turn.durationMs ?? 0) / 1000).toFixed(1)} s${notes}`;
}

export function checkToolCall({ turn, calls }: LiveTurn): string {
  if (calls.length > 0 && !turn.error) return `it called ${calls[0]}, and took the result back`;
  if (turn.error)
    throw invalidRequest(
      calls.length > 0
        ? `It called ${calls[0]}, and then the turn failed.`
        : "Not checked, since the model gave no reply.",
    );
  throw invalidRequest(
    "It answered without calling a tool. Choose a model that is trained for tools, and switch them on in its server.",
  );
}

export function checkUsage({ usage, turn }: LiveTurn): string {
  if (!usage)
    return turn.error ? "none, since the model gave no reply" : "the provider reports none, so Heddle estimates it";
  const { inputTokens, cachedInputTokens, outputTokens } = usage.total;
  return `${inputTokens} tokens in, ${cachedInputTokens} of them cached, and ${outputTokens} out; a thread may fill ${usage.modelContextWindow}`;
}
