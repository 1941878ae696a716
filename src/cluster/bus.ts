// Messages between nodes, over PostgreSQL's NOTIFY. The listening session is also the sign that a node is alive.
// A node that is cut off misses the messages of that time, so nothing that must not be lost goes this way.
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { PostgresError, SILENCE_MS, settingsFor } from "../store/postgres/connection.ts";
import { PRESENCE, PRESENT } from "../store/postgres/open.ts";
import { ignore } from "../support/deferred.ts";
import { logError, logIfBug } from "../support/log.ts";

export interface BusListener<Message> {
  hear(message: Message): void;
  /** Makes up for what was missed. Nothing is sent until it has. */
  catchUp(): Promise<void>;
}

const EVERYONE = "heddle";
/** NOTIFY takes 8,000 bytes. */
const PIECE_LENGTH = 7900;
const MAX_WAITING_MESSAGES = 100_000;
const RECONNECT_DELAY_MS = 250;

const channelOf = (node: string): string => `heddle ${node}`;

export class Bus<Message> {
  readonly #url: string;
  readonly #self: string;
  readonly #listener: BusListener<Message>;
  readonly #closing = new AbortController();
  #client: pg.Client | undefined;
  #outbox = new Map<string, Message[]>();
  #sending: Promise<void> | undefined;

  constructor(url: string, self: string, listener: BusListener<Message>) {
    this.#url = url;
    this.#self = self;
    this.#listener = listener;
  }

  /** Rejects if the first attempt fails. After that it connects again by itself. */
  async connect(): Promise<void> {
    // Errors of this client and of its queries are ignored: a broken one ends, and is then replaced.
    const client = new pg.Client({ ...settingsFor(this.#url), query_timeout: SILENCE_MS }).on("error", ignore);
    const ended = new Promise((resolve) => client.once("end", resolve));
    let pieces = "";
    client.on("notification", ({ payload = "" }) => {
      // The pieces of one transaction arrive together and in order.
      const [left, sender, piece] = payload.split(" ");
      if (sender === this.#self) return;
      pieces += piece;
      if (left !== "0") return;
      const json = Buffer.from(pieces, "base64").toString();
      pieces = "";
      try {
        for (const message of JSON.parse(json)) this.#listener.hear(message);
      } catch (error) {
        logError("Another node was not understood", error);
      }
    });
    try {
      await client.connect();
      await client.query(`SET idle_session_timeout = ${SILENCE_MS}; SET synchronous_commit = off;
        LISTEN ${EVERYONE}; LISTEN ${client.escapeIdentifier(channelOf(this.#self))}`);
      await this.#listener.catchUp().catch((error: unknown) => {
        logIfBug(error);
        throw error;
      });
      await client.query("SELECT set_config('application_name', $1, false)", [PRESENCE + this.#self]);
      this.#closing.signal.throwIfAborted();
    } catch (error) {
      await client.end();
      throw new PostgresError(error);
    }
    this.#client = client;
    const heartbeat = setInterval(() => client.query("SELECT").catch(ignore), SILENCE_MS / 5);
    void ended.then(() => {
      clearInterval(heartbeat);
      this.#client = undefined;
      return this.#reconnect();
    });
  }

  /** To one node, or to all the others. */
  send(message: Message, to?: string): void {
    if (!this.#client) return;
    const channel = to === undefined ? EVERYONE : channelOf(to);
    const waiting = this.#outbox.get(channel) ?? [];
    if (waiting.length < MAX_WAITING_MESSAGES) waiting.push(message);
    this.#outbox.set(channel, waiting);
    this.#sending ??= this.#sendAll();
  }

  /** The other nodes that are listening. */
  async others(): Promise<string[]> {
    const present = await this.#client?.query<{ owner: string }>(PRESENT).catch(ignore);
    return present?.rows.flatMap(({ owner }) => (owner === this.#self ? [] : [owner])) ?? [];
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#sending;
    await this.#client?.end();
  }

  async #reconnect(): Promise<void> {
    while (!this.#client && !this.#closing.signal.aborted) {
      await this.connect().catch(() => sleep(RECONNECT_DELAY_MS));
    }
  }

  /** Messages that are sent while one batch is in flight form the next batch. */
  async #sendAll(): Promise<void> {
    await new Promise(setImmediate);
    while (this.#outbox.size > 0) {
      const [channels, payloads]: [string[], string[]] = [[], []];
      for (const [channel, messages] of this.#outbox) {
        const text = Buffer.from(JSON.stringify(messages)).toString("base64");
        for (let at = 0, left = Math.ceil(text.length / PIECE_LENGTH); left-- > 0; at += PIECE_LENGTH) {
          channels.push(channel);
          payloads.push(`${left} ${this.#self} ${text.slice(at, at + PIECE_LENGTH)}`);
        }
      }
      this.#outbox = new Map();
      const text = "SELECT pg_notify(channel, payload) FROM unnest($1::text[], $2::text[]) AS sent (channel, payload)";
      await this.#client?.query({ name: "notify", text, values: [channels, payloads] }).catch(ignore);
    }
    this.#sending = undefined;
  }
}
