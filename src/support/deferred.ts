export type Deferred<Value = void> = PromiseWithResolvers<Value>;

/** `Promise.withResolvers`, except that a rejection which nobody awaits is not reported as unhandled. */
export function deferred<Value = void>(): Deferred<Value> {
  const resolvers = Promise.withResolvers<Value>();
  resolvers.promise.catch(ignore);
  return resolvers;
}

export function ignore(): void {}
