export interface Deferred<Value = void> {
  promise: Promise<Value>;
  resolve(value: Value): void;
  reject(error: unknown): void;
}

/** A promise with its settling functions. Its rejection is no error when nobody happens to be waiting. */
export function deferred<Value = void>(): Deferred<Value> {
  const settlers = {} as Deferred<Value>;
  settlers.promise = new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  settlers.promise.catch(ignore);
  return settlers;
}

export function ignore(): void {}
