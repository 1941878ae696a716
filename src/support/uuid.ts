import { randomFillSync, randomInt } from "node:crypto";
import { v7 } from "uuid";

// Left to itself, `uuid` loads Web Crypto, which delays the first reply, and makes a call into it for every id.
const entropy = new Uint8Array(4096);
let used = entropy.length;
let seq = randomInt(2 ** 31);

/** A UUIDv7. Those of one thread sort in the order made. */
export function uuid(): string {
  if (used === entropy.length) {
    randomFillSync(entropy);
    used = 0;
  }
  used += 16;
  return v7({ random: entropy.subarray(used - 16, used), seq: seq++ });
}
