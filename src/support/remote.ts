export type Methods = Record<string, (...args: unknown[]) => unknown>;

type ArgsOf<Method> = Method extends (...args: infer Args) => unknown ? Args : never;
type ResultOf<Method> = Method extends (...args: never[]) => infer Result ? Awaited<Result> : never;

/** An object that may live in another thread. Calls and casts reach it in the order made. */
export interface Remote<Api> {
  call<Name extends keyof Api & string>(method: Name, ...args: ArgsOf<Api[Name]>): Promise<ResultOf<Api[Name]>>;
  /** A call whose result nobody waits for. */
  cast<Name extends keyof Api & string>(method: Name, ...args: ArgsOf<Api[Name]>): void;
}

/** One of many objects behind a remote that forwards `(key, method, ...args)` to it. */
export class Addressed<Api> implements Remote<Api> {
  readonly #via: Remote<Forwarder>;
  readonly #key: number;

  constructor(via: Remote<Forwarder>, key: number) {
    this.#via = via;
    this.#key = key;
  }

  call<Name extends keyof Api & string>(method: Name, ...args: ArgsOf<Api[Name]>): Promise<ResultOf<Api[Name]>> {
    return this.#via.call("forward", this.#key, method, ...args) as Promise<ResultOf<Api[Name]>>;
  }

  cast<Name extends keyof Api & string>(method: Name, ...args: ArgsOf<Api[Name]>): void {
    this.#via.cast("tell", this.#key, method, ...args);
  }
}

export interface Forwarder {
  /** Fails if the addressee is gone. */
  forward(key: number, method: string, ...args: unknown[]): unknown;
  /** Does nothing if the addressee is gone. */
  tell(key: number, method: string, ...args: unknown[]): unknown;
}

export function forwarderTo(addressees: ReadonlyMap<number, object>, gone: () => Error): Forwarder {
  const tell: Forwarder["tell"] = (key, method, ...args) =>
    (addressees.get(key) as Methods | undefined)?.[method]?.(...args);
  return {
    tell,
    forward(key, method, ...args) {
      if (!addressees.has(key)) throw gone();
      return tell(key, method, ...args);
    },
  };
}
