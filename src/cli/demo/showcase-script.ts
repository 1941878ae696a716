// The scripted parts of a code review, paced like a real model, so that the dashboard has every kind of wait to show.
import { randomInt } from "node:crypto";
import type { ServerResponse } from "node:http";
import { call, pause, raw, type Script, type ScriptRequest, type Step, say, textsOf } from "../../testing/steps.ts";

export const REVIEW_REQUEST = "Review the code for the release, and fix what you find.";

/** Each team's lead gives one subagent to each of its files. */
export const TEAMS: Record<string, string[]> = {
  billing: ["invoices", "refunds", "taxes", "payouts"],
  accounts: ["sessions", "passwords", "invites"],
  search: ["indexer", "ranking", "synonyms", "facets"],
};
/** This one's model is rate-limited now and then, and this one asks for approval. */
const [RATE_LIMITED, ASKS_APPROVAL] = ["passwords", "refunds"];
const TEAM_TOKEN_BUDGET = 100_000;
const READINGS = 6;

export const SOURCE = "export function page(items, size) {\n  return items.slice(0, size + 1);\n}\n";

const HELP =
  "I am the demo's scripted model, so I know one job only. Ask me for a review, and I will hand it out to a tree of " +
  "subagents. To work with a real model, run `heddle dashboard`.";

const think = (): Step => pause(randomInt(1500, 5000));
const words = (text: string): Step => say(...text.split(/(?<= )/));
const shell = (cmd: string, options = {}): Step => call("exec_command", { cmd, login: false, ...options });
const collaborate = (name: string, args: object): Step => call(name, args, "agents");

const patch = (file: string): Step =>
  raw({
    type: "custom_tool_call",
    call_id: `patch_${randomInt(2 ** 40)}`,
    name: "apply_patch",
    input:
      `*** Begin Patch\n*** Update File: ${file}\n@@\n export function page(items, size) {\n` +
      "-  return items.slice(0, size + 1);\n+  return items.slice(0, size);\n }\n*** End Patch",
  });

function reviewer(name: string, request: ScriptRequest, res: ServerResponse): Step[] | undefined {
  const file = `src/${name}.js`;
  const done = request.input.filter(({ output }) => output !== undefined).length;
  if (name === RATE_LIMITED && randomInt(2) === 0) {
    res.writeHead(429, { "retry-after": "8" }).end(JSON.stringify({ error: { message: "Rate limit reached" } }));
    return undefined;
  }
  if (done === 0) return [think(), words("I will start with how it cuts its pages."), shell(`grep -n slice ${file}`)];
  if (done === 1) return [think(), words("That returns one item too many."), patch(file)];
  if (name === ASKS_APPROVAL && done === 2) {
    const justification = "To check the fix outside the sandbox.";
    return [think(), shell(`wc -l ${file}`, { sandbox_permissions: "require_escalated", justification })];
  }
  if (done < READINGS) return [think(), shell(`sleep ${randomInt(1, 6)} && grep -c size ${file}`)];
  return [think(), words(`Fixed an off-by-one error in ${file}.`)];
}

/** Spawns the parts, waits for an answer from each, and reports. */
function delegate(request: ScriptRequest, parts: string[], options: object): Step[] {
  if (!request.input.some(({ name }) => name === "spawn_agent")) {
    const spawns = parts.map((task_name) =>
      collaborate("spawn_agent", { task_name, message: `Review ${task_name}.`, fork_turns: "none", ...options }),
    );
    return [words(`I will split this into ${parts.length} parts.`), ...spawns];
  }
  const answers = textsOf(request, "user").filter((text) => text.includes("FINAL_ANSWER"));
  if (answers.length < parts.length) return [collaborate("wait_agent", { timeout_ms: 3_600_000 })];
  return [think(), words(`All ${parts.length} parts have been reviewed.`)];
}

export const showcaseScript: Script = (request, res) => {
  const texts = textsOf(request, "user");
  const name = /NEW_TASK\nTo: \S*\/(\w+)/.exec(texts.join("\n"))?.[1];
  const team = name && TEAMS[name];
  if (team) return delegate(request, team, {});
  if (name) return reviewer(name, request, res);
  const said = texts.findLast((text) => !text.includes("FINAL_ANSWER")) ?? "";
  if (/review/i.test(said)) return delegate(request, Object.keys(TEAMS), { token_budget: TEAM_TOKEN_BUDGET });
  return [pause(randomInt(500, 3000)), words(HELP)];
};
