import { invalidRequest } from "../../../protocol/errors.ts";
import { realPathOf } from "../files/paths.ts";

/** Remembers where a thread's roots lead, so that replacing one with a symlink cannot move the sandbox with it. */
export class RootPins {
  readonly #pins = new Map<string, string>();

  /** `isReal` says that the root was a real path when it was chosen, as a subagent's are. */
  resolve(root: string, isReal: boolean): string {
    const real = realPathOf(root);
    const pinned = this.#pins.get(root) ?? (isReal ? root : real);
    if (real !== pinned) {
      throw invalidRequest(`The workspace folder ${root} now leads to ${real}. Restore it, or start a thread there.`);
    }
    this.#pins.set(root, real);
    return real;
  }
}
