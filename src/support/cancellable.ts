/** For work that takes no signal of its own: whoever awaits it does not go on once the signal has aborted. */
export async function cancellable<Result>(work: Promise<Result> | Result, signal: AbortSignal): Promise<Result> {
  const result = await work;
  signal.throwIfAborted();
  return result;
}
