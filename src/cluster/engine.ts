// All that a cluster needs from an actor engine: one actor for each key, somewhere, and a socket to it.

/** An open socket that keeps the order of its frames. */
export interface FrameSocket {
  send(frame: Uint8Array): void;
  close(): void;
  listen(onFrame: (frame: Buffer) => void, onClose: (why: string) => void): void;
}

/** The actor of one tree, awake on this node. It stays awake until it is told otherwise or the node leaves. */
export interface TreeActor {
  readonly treeId: string;
  /** Stores and returns an epoch above both its last and `floor`. The engine refuses this to an actor that it has replaced. */
  raiseEpoch(floor: number): Promise<number>;
  sleep(): void;
  destroy(): void;
}

/** What Heddle runs in an actor while it is awake. */
export interface TreeHandler {
  accept(socket: FrameSocket): void;
  stop(): Promise<void>;
}

export interface Engine {
  /** A socket to a tree's actor, which is made or woken if need be. It may close before it ever carries a frame. */
  dial(treeId: string): Promise<FrameSocket>;
  /** Stops this node's actors, so that they can wake on others. */
  leave(): Promise<void>;
}
