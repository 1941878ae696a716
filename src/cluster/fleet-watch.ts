// The fleets of all nodes as one. This node follows each of theirs, and its own watchers follow the sum.
import { RowLog } from "../../actors/inspection/row-log.ts";
import { type AgentRow, type Fleet, type FleetUpdate, mergeFleets } from "../protocol/inspection.ts";

interface Followed {
  cursor: string;
  fleet: Fleet;
  rows: Map<string, AgentRow>;
}

/** Each node's update since its cursor. That of a silent node is undefined. */
type AskNodes = (cursors: Record<string, string>) => Promise<Map<string, FleetUpdate | undefined>>;

export class FleetWatch {
  readonly #askNodes: AskNodes;
  readonly #log = new RowLog();
  #nodes = new Map<string, Followed>();
  #sweeping: Promise<void> | undefined;

  constructor(askNodes: AskNodes) {
    this.#askNodes = askNodes;
  }

  /** Each node answers at its own next sweep, which sets the pace. */
  async watch(cursor: string | null): Promise<FleetUpdate> {
    this.#sweeping ??= this.#sweep().finally(() => {
      this.#sweeping = undefined;
    });
    await this.#sweeping;
    return { fleet: mergeFleets(Array.from(this.#nodes.values(), ({ fleet }) => fleet)), ...this.#log.read(cursor) };
  }

  async #sweep(): Promise<void> {
    const cursors = Object.fromEntries(Array.from(this.#nodes, ([node, { cursor }]) => [node, cursor]));
    const nodes = new Map<string, Followed>();
    for (const [node, update] of await this.#askNodes(cursors)) {
      const known = this.#nodes.get(node);
      if (update) {
        const rows = (!update.reset && known?.rows) || new Map<string, AgentRow>();
        for (const row of update.agents) rows.set(row.threadId, row);
        for (const threadId of update.removed) rows.delete(threadId);
        nodes.set(node, { cursor: update.cursor, fleet: update.fleet, rows });
      } else if (known) nodes.set(node, known);
    }
    this.#nodes = nodes;
    this.#log.replaceWith(new Map([...nodes.values()].flatMap(({ rows }) => [...rows])));
  }
}
