// Remembers what each server offers, so that a thousand threads cause one listing.
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { messageOf } from "../../protocol/errors.ts";
import type { McpServerConfig } from "../../protocol/runtime.ts";
import { type Connections, keyOf } from "./connections.ts";
import type { Listed } from "./listed.ts";
import { list } from "./listing.ts";

/** How long a failure or a list of resources is cached: long enough for a burst of starts to share it. */
const SHORT_TTL_MS = 2000;
/** Threads in different folders have different servers, so listings could otherwise start a process each at once. */
const MAX_CONCURRENT_LISTINGS = 16;

export class Catalogue {
  readonly #connections: Connections;
  readonly #cache = new LRUCache<string, Promise<Listed>>({ max: 256, ttl: 0, ttlResolution: 0 });
  readonly #limit = pLimit(MAX_CONCURRENT_LISTINGS);
  #closed = false;

  constructor(connections: Connections) {
    this.#connections = connections;
  }

  /** Never rejects. */
  get(config: McpServerConfig, withResources = false): Promise<Listed> {
    const key = `${withResources} ${config.startupTimeoutMs} ${keyOf(config)}`;
    const cached = this.#cache.get(key);
    if (cached) return cached;
    const listed: Promise<Listed> = this.#limit(() => this.#list(config, withResources)).then((result) => {
      const expires = withResources || result.error !== null;
      if (expires && this.#cache.peek(key) === listed) this.#cache.set(key, listed, { ttl: SHORT_TTL_MS });
      return result;
    });
    this.#cache.set(key, listed);
    return listed;
  }

  clear(): void {
    this.#cache.clear();
  }

  close(): void {
    this.#closed = true;
  }

  async #list(config: McpServerConfig, withResources: boolean): Promise<Listed> {
    if (this.#closed) return { listing: null, error: "The server is shutting down." };
    const { connection, release } = this.#connections.acquire(config);
    try {
      const listing = await connection.use((client) => list(client, config, withResources), "startup_timeout_sec");
      return { listing, error: null };
    } catch (error) {
      return { listing: null, error: messageOf(error) };
    } finally {
      // A server that holds a port or a lock must be gone before a thread starts its own.
      await release();
    }
  }
}
