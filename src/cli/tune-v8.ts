import { setFlagsFromString } from "node:v8";

/**
 * Fits V8 to a server, in a process that is Heddle's own. Call it once the workers have started: V8 refuses
 * precompiled code after any flag has changed.
 */
export function tuneV8(): void {
  // The main thread has no `resourceLimits`, and would grow its young generation to 48 MB.
  setFlagsFromString("--semi-space-growth-factor=1");
  // Once some lines have outlived a commit, V8 would allocate all later ones in the old generation, though they are short-lived.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // With memory to spare, V8 lets a heap reach four times what is live before it collects.
  setFlagsFromString("--heap-growing-percent=50");
}
