// A tree may wake on any node, so a thread is loaded only if every node has the same folder at its workspace's path.
import { stat } from "node:fs/promises";
import { LRUCache } from "lru-cache";
import { HeddleError } from "../protocol/errors.ts";

const RECHECK_MS = 60_000;
const REMEMBERED_FOLDERS = 4096;

/** A folder's inode, which a network file system reports alike to all its clients. Null if there is no folder. */
export const identityOf = (path: string): Promise<string | null> =>
  stat(path, { bigint: true }).then(
    (found) => (found.isDirectory() ? String(found.ino) : null),
    () => null,
  );

/** What each node finds at a path. */
type AskNodes = (path: string) => Promise<{ node: string; identity: string | null }[]>;

export class Workspaces {
  readonly #askNodes: AskNodes;
  readonly #agreed = new LRUCache<string, string>({ max: REMEMBERED_FOLDERS, ttl: RECHECK_MS });

  constructor(askNodes: AskNodes) {
    this.#askNodes = askNodes;
  }

  async check(path: string): Promise<void> {
    const own = await identityOf(path);
    if (own !== null && this.#agreed.get(path) === own) return;
    const seen = await this.#askNodes(path);
    const blind = seen.filter(({ identity }) => identity === null).map(({ node }) => node);
    const [first] = seen;
    const other = seen.find(({ identity }) => identity !== first?.identity);
    if (own !== null && blind.length === 0 && !other) return void this.#agreed.set(path, own);
    const problem = blind.length
      ? `is not a folder on node ${blind.join(", ")}`
      : `is not the same folder on nodes ${first?.node} and ${other?.node}`;
    throw new HeddleError(
      "invalid_config",
      `The workspace ${path} ${problem}. In a cluster it must be on storage that every node mounts at that path.`,
    );
  }
}
