// Every message between simulated threads waits here until the seed picks it.
import { EventEmitter } from "node:events";
import { Link } from "../../workers/link.ts";

/** mulberry32: small, and the same on every machine. */
export function randomFrom(seed: number) {
  let state = seed;
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  return {
    chance: (odds: number) => next() < odds,
    pick: <Item>(items: readonly Item[]) => items[Math.floor(next() * items.length)]!,
  };
}

export type Random = ReturnType<typeof randomFrom>;

/** One direction of a port. Its messages keep their order; those of different lanes have none. */
export type Lane = (() => void)[];

export class Network {
  lanes = new Set<Lane>();

  post(lane: Lane, deliver: () => void) {
    lane.push(deliver);
    this.lanes.add(lane);
  }

  /** Returns false when nothing is in flight. */
  deliverOne(random: Random) {
    const lane = random.pick([...this.lanes]);
    if (!lane) return false;
    if (lane.length <= 1) this.lanes.delete(lane);
    lane.shift()?.();
    return true;
  }

  /** Two real links over a simulated channel. What a closed end has already sent still arrives. */
  connect<Near, Far>(near: object, far: object): [Link<Far>, Link<Near>] {
    const ends = [new EventEmitter(), new EventEmitter()];
    const [nearPort, farPort] = ends.map((end, index) => {
      const lane: Lane = [];
      return Object.assign(end, {
        postMessage: (message: unknown) => {
          if (end.listenerCount("message") === 0) return;
          const copy = structuredClone(message);
          this.post(lane, () => ends[1 - index]!.emit("message", copy));
        },
        close: () => end.removeAllListeners(),
      });
    });
    return [new Link(nearPort as never, near), new Link(farPort as never, far)];
  }
}

/** Lets all that a delivery set off run until it waits on the network again. */
export async function settle() {
  for (let turns = 0; turns < 4; turns++) await new Promise(setImmediate);
}
