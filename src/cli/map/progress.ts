// What `heddle map` shows: one result a line on stdout, in the order of the items, and a bar on a terminal's stderr.
import { Presets, SingleBar } from "cli-progress";
import type { Job } from "../../client/job.ts";
import { logIfBug } from "../../support/log.ts";
import { inert, printableJsonLine, spentText } from "../terminal-text.ts";

export interface ItemResult {
  item: string;
  status: "done" | "failed" | "conflict";
  /** Text, or with an output schema the JSON value. */
  result?: unknown;
  error?: string;
  conflicts?: string[];
  threadId?: string;
  /** Holds the agent's work, unless that has been merged. */
  branch?: string;
}

const COST_INTERVAL_MS = 1000;

const field = (text: string): string => inert(text).replace(/\r?\n/g, "\\n").replaceAll("\t", "\\t");

function textLine({ item, status, result, error, conflicts, branch }: ItemResult): string {
  const said = error ?? conflicts?.join(", ") ?? (typeof result === "string" ? result : JSON.stringify(result));
  return `${[status, item, said, ...(branch ? [branch] : [])].map(field).join("\t")}\n`;
}

export class Progress implements Disposable {
  readonly counts = { done: 0, failed: 0, conflict: 0 };
  readonly #lineOf: (result: ItemResult) => string;
  readonly #bar: SingleBar;
  readonly #timer: NodeJS.Timeout | undefined;
  /** Lines that wait for those of earlier items. */
  readonly #held = new Map<number, string>();
  #printed = 0;

  constructor(job: Job, total: number, json: boolean) {
    this.#lineOf = json ? printableJsonLine : textLine;
    const format = "{bar} {value}/{total}, {failed} failed, {spent}, {eta_formatted} left";
    // With these options the bar changes no mode of the terminal, so a signal leaves nothing to restore.
    const options = { format, clearOnComplete: true, linewrap: true, forceRedraw: true, barsize: 24, etaBuffer: 50 };
    this.#bar = new SingleBar(options, Presets.shades_classic);
    this.#bar.start(total, 0, { failed: 0, spent: "$0.00" });
    const showCost = async (): Promise<void> => this.#bar.update({ spent: spentText(await job.usage()) });
    if (process.stderr.isTTY) this.#timer = setInterval(() => showCost().catch(logIfBug), COST_INTERVAL_MS);
  }

  report(index: number, result: ItemResult): void {
    this.counts[result.status]++;
    this.#held.set(index, this.#lineOf(result));
    for (; this.#held.has(this.#printed); this.#held.delete(this.#printed++)) {
      if (process.stderr.isTTY) process.stderr.write("\r\x1b[K");
      process.stdout.write(this.#held.get(this.#printed) as string);
    }
    this.#bar.increment({ failed: this.counts.failed + this.counts.conflict });
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
    this.#bar.stop();
  }
}
