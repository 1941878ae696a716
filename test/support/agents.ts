import { expect } from "vitest";
import { call, say } from "../../src/testing/index.ts";
import { makeSite } from "./site.ts";

export const collab = (name: string, args = {}) => call(name, args, "agents");
export const spawn = (task_name: string, options = {}) =>
  collab("spawn_agent", { task_name, message: `task ${task_name}`, fork_turns: "none", ...options });
export const shell = (cmd: string, options = {}) => call("exec_command", { cmd, login: false, ...options });

export const pathOf = (request): string =>
  [...JSON.stringify(request.input).matchAll(/You are the subagent (\S+)\./g)].at(-1)?.[1] ?? "/root";

export const outputsOf = (request): string[] =>
  request.input.flatMap((item) => (item.type.endsWith("_output") ? [item.output] : []));

/** A site whose model gives each agent, by path, its own replies in turn. After them, and by default, it says "done". */
export async function agentSite(
  parts: Record<string, any[]>,
  { others = (_request, _res): any => [say("done")], ...options }: any = {},
) {
  const site = await makeSite({
    ...options,
    script: (request, res) => {
      const reply = parts[pathOf(request)]?.shift() ?? others;
      return typeof reply === "function" ? reply(request, res) : [reply].flat();
    },
  });
  const asked = (path: string): any[] => site.model.requests.filter((request) => pathOf(request) === path);
  return { ...site, asked };
}

export async function treeOf(client, threadId: string): Promise<Record<string, any>> {
  const { agents } = await client.call("heddle/tree/read", { threadId });
  return Object.fromEntries(agents.map((agent) => [agent.path, agent]));
}

/** States are not announced, so this asks until they are as given. */
export async function reachStates(client, threadId: string, states: Record<string, string>) {
  const leaves = async () =>
    Object.fromEntries(
      Object.entries(await treeOf(client, threadId)).map(([path, { state }]) => [path, state.split(".").at(-1)]),
    );
  await expect.poll(leaves, { timeout: 30_000, interval: 10 }).toMatchObject(states);
  return treeOf(client, threadId);
}

export const spawnFrom = async (client, threadId: string, task_name: string, options = {}): Promise<string> =>
  (
    await client.call("heddle/agent/spawn", {
      threadId,
      task_name,
      message: `task ${task_name}`,
      fork_turns: "none",
      ...options,
    })
  ).threadId;

export const endOf = async (client, threadId: string) =>
  (await client.waitFor("turn/completed", (done) => done.threadId === threadId)).turn;
