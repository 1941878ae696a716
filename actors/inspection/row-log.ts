// The latest row of each agent, in the order of change. A watcher holds only a cursor into it, so however far one
// falls behind, nothing queues up and it gets each agent once.

import type { AgentRow, FleetUpdate } from "../../src/protocol/inspection.ts";
import { uuid } from "../../src/support/uuid.ts";

const MAX_ROWS_IN_UPDATE = 2000;
/** Past this many, removals are forgotten, and watchers start over. */
const MAX_REMOVALS = 20_000;

const CHANGING = ["state", "since", "detail", "tokens", "tokenBudget", "edge", "title"] as const;

export class RowLog {
  /** A null row stands for a removal. */
  readonly #entries = new Map<string, { row: AgentRow | null; version: number }>();
  #epoch = uuid();
  #version = 0;

  replaceWith(rows: ReadonlyMap<string, AgentRow>): void {
    for (const [id, row] of rows) {
      const before = this.#entries.get(id)?.row;
      if (!before || CHANGING.some((field) => before[field] !== row[field])) this.#put(id, row);
    }
    if (this.#entries.size === rows.size) return;
    const forget = this.#entries.size - rows.size > MAX_REMOVALS;
    if (forget) this.#epoch = uuid();
    for (const [id, { row }] of this.#entries) {
      if (rows.has(id)) continue;
      if (forget) this.#entries.delete(id);
      else if (row) this.#put(id, null);
    }
  }

  hasChangesSince(cursor: string | null): boolean {
    return cursor !== `${this.#epoch}:${this.#version}`;
  }

  read(cursor: string | null): Omit<FleetUpdate, "fleet"> {
    const [epoch, position] = cursor?.split(":") ?? [];
    const reset = epoch !== this.#epoch;
    const seen = (!reset && Number(position)) || 0;
    const [agents, removed]: [AgentRow[], string[]] = [[], []];
    let reached = this.#version;
    for (const [id, { row, version }] of this.#entries) {
      if (version <= seen) continue;
      if (row) agents.push(row);
      else removed.push(id);
      if (agents.length + removed.length < MAX_ROWS_IN_UPDATE) continue;
      reached = version;
      break;
    }
    return { reset, agents, removed, cursor: `${this.#epoch}:${reached}` };
  }

  #put(id: string, row: AgentRow | null): void {
    this.#entries.delete(id);
    this.#entries.set(id, { row, version: ++this.#version });
  }
}
