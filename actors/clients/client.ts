/** Whoever hears the server: a connection, or a listener in this process. */
export interface Client {
  /** Whole lines, all of one method. */
  send(method: string, lines: string): void;
  /** Pending while the client is behind. */
  drained?(): Promise<void> | undefined;
  /** Whether it leaves this kind of request to others. */
  declines?(method: string): boolean;
  /** A passive client only listens: it is asked nothing, and keeps no thread loaded. */
  readonly passive?: boolean;
}

/** A thread, as far as clients are concerned. */
export interface Watchable {
  watch(client: Client): void;
  /** Returns false if the client was not watching. */
  unwatch(client: Client): boolean;
  /** Its own watchers and those of its ancestors, since whoever watches a thread also hears its descendants. */
  audience(): ReadonlySet<Client>;
  /** Tells its audience. The thread's id is added to `params`. */
  notify(method: string, params: object): void;
}

/** Keeps a thread loaded until the returned function is called. */
export function keepLoaded(thread: Watchable): () => void {
  const holder: Client = { send() {}, declines: () => true };
  thread.watch(holder);
  return () => void thread.unwatch(holder);
}
