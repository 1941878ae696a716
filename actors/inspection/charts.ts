// The machines that this server runs, as plain data.

import type { AnyStateMachine, AnyStateNode } from "xstate";
import { getStateNodes } from "xstate/graph";
import { connectionMachine } from "../../machines/connection.ts";
import { hostMachine } from "../../machines/host.ts";
import { managerMachine } from "../../machines/manager.ts";
import { sessionMachine } from "../../machines/session.ts";
import { threadMachine } from "../../machines/thread.ts";
import type { Chart, ChartState, ChartTransition } from "../../src/protocol/inspection.ts";

/** A guard or action as a chart refers to it. XState's `not`, `and` and `or` are functions that list their operands. */
type Reference = string | { type?: string; params?: unknown; name?: string; guards?: Reference[] };

function nameOf(reference: Reference): string {
  if (typeof reference === "string") return reference;
  const { type, params, name = "", guards } = reference;
  if (guards?.length === 1) return `not ${guards.map(nameOf)}`;
  if (guards) return guards.map(nameOf).join(` ${name} `);
  return `${type?.replace(/^xstate\./, "") ?? name}${typeof params === "string" ? `(${params})` : ""}`;
}

const idOf = (node: AnyStateNode | undefined): string | null => node?.path.join(".") || null;

function kindOf({ type, always }: AnyStateNode): ChartState["kind"] {
  if (type === "final" || type === "compound") return type;
  return always?.some(({ guard }) => !guard) ? "choice" : "atomic";
}

const stateOf = (node: AnyStateNode): ChartState => ({
  id: node.path.join("."),
  name: node.key,
  parent: idOf(node.parent),
  kind: kindOf(node),
  initial: node.parent?.initial.target[0] === node,
  description: node.description ?? null,
});

const transitionsOf = (node: AnyStateNode): ChartTransition[] =>
  [...[...node.transitions.values()].flat(), ...(node.always ?? [])].map(({ target, eventType, guard, actions }) => ({
    source: idOf(node),
    target: idOf(target?.[0]),
    event: eventType,
    guard: guard ? nameOf(guard as Reference) : null,
    actions: actions.map((action) => nameOf(action as Reference)),
  }));

function chartOf(machine: AnyStateMachine): Chart {
  const nodes = getStateNodes(machine);
  return { id: machine.id, states: nodes.map(stateOf), transitions: [machine.root, ...nodes].flatMap(transitionsOf) };
}

export const charts = {
  session: chartOf(sessionMachine),
  thread: chartOf(threadMachine),
  manager: chartOf(managerMachine),
  host: chartOf(hostMachine),
  connection: chartOf(connectionMachine),
};
