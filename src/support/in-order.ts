const queues = new Map<string, Promise<unknown>>();

/** Runs the tasks that share a key one after another. */
export function inOrder<Result>(key: string, task: () => Promise<Result>): Promise<Result> {
  const result = (queues.get(key) ?? Promise.resolve()).then(task, task);
  const leave = (): boolean => queues.get(key) === result && queues.delete(key);
  queues.set(key, result);
  result.then(leave, leave);
  return result;
}
