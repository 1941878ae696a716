const waiting = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `listener` at the abort, unless the returned function is called first. Thousands of runs may share a signal,
 * so they share one event listener: adding one takes time for each that is there, and Node warns at the eleventh.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = waiting.get(signal) ?? new Set();
  if (signal.aborted) listener();
  else if (!waiting.has(signal)) {
    waiting.set(signal, listeners);
    signal.addEventListener("abort", () => {
      for (const each of listeners) each();
    });
  }
  listeners.add(listener);
  return () => void listeners.delete(listener);
}
