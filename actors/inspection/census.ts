// One row for each agent that is in memory, and how many sessions are in each state.

import { ROOT_PATH } from "../../src/protocol/agents.ts";
import { type AgentRow, NOT_LOADED_STATE } from "../../src/protocol/inspection.ts";
import { spawnOriginOf } from "../../src/protocol/thread.ts";
import type { AgentTree } from "../agents/agent-tree.ts";
import type { SessionReport } from "../session/contract.ts";
import type { LoadedThread } from "../thread/contract.ts";
import type { HostWatch } from "./host-watch.ts";
import type { Inspected } from "./inspected.ts";
import type { Titles } from "./titles.ts";

export interface Census {
  rows: Map<string, AgentRow>;
  states: Record<string, number>;
}

function rowOf(thread: LoadedThread, tree: AgentTree | undefined, report: SessionReport, titles: Titles): AgentRow {
  const { id, record, config } = thread;
  const tokens = thread.spending.totalTokens;
  const origin = spawnOriginOf(record.source);
  return {
    threadId: id,
    parentThreadId: origin?.parent_thread_id ?? null,
    path: origin?.agent_path ?? ROOT_PATH,
    edge: tree?.nodes.get(id)?.edge ?? null,
    state: report.state,
    since: report.since,
    detail: report.detail,
    tokens,
    tokenBudget: origin ? (record.agent?.tokenBudget ?? null) : config.runtime.agents.tokenBudget,
    title: origin ? null : titles.of(thread),
    ephemeral: record.ephemeral,
  };
}

export function takeCensus({ threads, trees }: Inspected, hosts: readonly HostWatch[], titles: Titles): Census {
  const rows = new Map<string, AgentRow>();
  const states: Census["states"] = {};
  const isEphemeral = new Map<AgentTree, boolean>();
  const add = (thread: LoadedThread, report: SessionReport): void => {
    if (thread.internal) return;
    const tree = trees.ofLoaded(thread);
    if (tree) isEphemeral.set(tree, thread.record.ephemeral);
    rows.set(thread.id, rowOf(thread, tree, report, titles));
  };
  for (const host of hosts) {
    host.forEachSession((session, report) => {
      states[report.state] = (states[report.state] ?? 0) + 1;
      // Of two sessions that race for a thread, the registered one is shown.
      if (session.thread.session === session || !rows.has(session.thread.id)) add(session.thread, report);
    });
  }
  for (const thread of threads.list()) {
    if (!thread.session && !rows.has(thread.id))
      add(thread, { state: NOT_LOADED_STATE, since: thread.record.updatedAtMs, detail: null });
  }
  for (const [tree, ephemeral] of isEphemeral) {
    for (const node of tree.nodes.values()) {
      const isStarting = node.spawning || threads.get(node.id)?.session;
      if (!rows.has(node.id) && !isStarting) rows.set(node.id, { ...tree.reportOf(node), title: null, ephemeral });
    }
  }
  return { rows, states };
}
