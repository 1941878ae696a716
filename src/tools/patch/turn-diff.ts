import { relative } from "node:path";
import { diffDeadline, gitDiff } from "./diffs.ts";
import type { PatchPlan, Transition } from "./plan-patch.ts";

/** A diff up to this long is sent after every patch. */
const SMALL_DIFF_LENGTH = 16 * 1024;
/** A longer one is sent again once the patches since then amount to this share of it. */
const GROWTH_BETWEEN_UPDATES = 1 / 4;

/**
 * What all the patches of one turn add up to, as a git diff. The protocol sends the whole of it each time, so a long
 * one is sent ever more rarely, which keeps the total in proportion to the patches.
 */
export class TurnDiff {
  readonly #root: string;
  readonly #send: (diff: string) => void;
  readonly #files = new Map<string, Transition & { diff?: string }>();
  #sentLength = 0;
  #unsentLength = 0;

  /** Paths are shown relative to the real path `root`. */
  constructor(root: string, send: (diff: string) => void) {
    this.#root = root;
    this.#send = send;
  }

  /** Adds a plan that has been written, from a patch of `length` characters. */
  add({ files }: PatchPlan, length: number): void {
    for (const [path, transition] of files) {
      this.#files.set(path, { before: (this.#files.get(path) ?? transition).before, after: transition.after });
    }
    this.#unsentLength += length;
    const isDue = this.#unsentLength >= this.#sentLength * GROWTH_BETWEEN_UPDATES;
    if (this.#sentLength <= SMALL_DIFF_LENGTH || isDue) this.flush();
  }

  /** Sends the diff, unless the client has it. */
  flush(): void {
    if (this.#unsentLength === 0) return;
    const deadlineMs = diffDeadline();
    let whole = "";
    for (const [path, file] of this.#files) {
      const below = relative(this.#root, path);
      file.diff ??= gitDiff(below.startsWith("../") ? path.slice(1) : below, file, deadlineMs);
      whole += file.diff;
    }
    this.#sentLength = whole.length;
    this.#unsentLength = 0;
    this.#send(whole);
  }
}
