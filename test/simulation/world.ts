// What outlives a simulated process: the database, the model and the config.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ConfigLoader } from "../../src/config/config-loader.ts";
import { ModelError, type StreamModel } from "../../src/model/types.ts";
import { connect } from "../../src/store/sqlite/connection.ts";
import { SqliteDatabase } from "../../src/store/sqlite/sqlite-database.ts";
import { Clock } from "./clock.ts";
import { Network } from "./network.ts";
import { type Random, randomFrom } from "./random.ts";

export const UNLOAD_DELAY_MS = 10_000;

export const CONFIG = {
  thread_unload_delay_secs: UNLOAD_DELAY_MS / 1000,
  heddle: { workers: 2, worker_timeout_ms: 100_000, agents: { max_running: 1 } },
};

/** What all seeds share: a folder, and the config that was read there. */
export async function siteAt(root: string) {
  const home = join(root, "home");
  const loader = new ConfigLoader({ home, cwd: root, config: CONFIG });
  return { root, home, loader, config: await loader.resolve({}) };
}

export type Site = Awaited<ReturnType<typeof siteAt>>;

/** The unique words of mail, as they occur in a text. */
export const mailIn = (json: string) => (json.includes("Mail between agents") && json.match(/mail#\d+/g)) || [];

export class World {
  network = new Network();
  clock = new Clock();
  random: Random;
  root: string;
  home: string;
  /** What config.toml names now. */
  mcpServers: { name: string }[] = [];
  configs;
  extensions;
  database!: SqliteDatabase;
  /** While true, commits fail at random, and the model calls tools. */
  stormy = true;
  failures: unknown[] = [];
  #idCount = 0;
  #serial = 0;

  constructor(seed: number, { root, home, loader, config }: Site) {
    this.random = randomFrom(seed);
    this.root = root;
    this.home = home;
    this.extensions = this.random.chance(0.25) ? [{ onStart: (thread) => void thread.listen(() => {}) }] : [];
    const sometimesLate = async <Value>(value: Value) => {
      if (this.random.chance(0.5)) await this.network.delay();
      return value;
    };
    this.configs = {
      resolve: (_, settings = config.settings) =>
        sometimesLate({ ...config, settings, runtime: { ...config.runtime, mcpServers: this.mcpServers } }),
      adjust: async (old, request) => sometimesLate(await loader.adjust(old, request)),
      mcpServers: () => sometimesLate(this.mcpServers),
    };
  }

  async open() {
    this.network.install();
    this.clock.install();
    const database = new SqliteDatabase(await connect(":memory:", false));
    const write = database.write.bind(database);
    database.write = (work) =>
      write(async (sql) => {
        const result = await work(sql);
        if (this.stormy && this.random.chance(0.02)) throw new Error("database or disk is full");
        return result;
      });
    this.database = database;
    return this;
  }

  /** A file that names the thread, and lies outside the home. */
  rolloutOf(threadId: string) {
    const path = join(this.root, `${threadId}.jsonl`);
    const payload = { id: threadId, timestamp: new Date(0).toISOString(), cwd: this.root };
    writeFileSync(path, `${JSON.stringify({ type: "session_meta", payload })}\n`);
    return path;
  }

  word = (kind: string) => `${kind}#${this.#serial++}`;

  /** Ids to give out first. One that is here twice makes two sessions race for it. */
  nextIds: string[] = [];
  newId = () => this.nextIds.shift() ?? `00000000-0000-7000-8000-${String(this.#idCount++).padStart(12, "0")}`;

  streamModel: StreamModel = async (_, { input }, listener, signal) => {
    const mail = input.flatMap(mailIn);
    if (new Set(mail).size < mail.length)
      this.failures.push(new assert.AssertionError({ message: `mail came twice: ${mail}` }));
    const [lane, { random }] = [[], this];
    const arrival = async () => {
      await this.network.delay(lane);
      signal.throwIfAborted();
    };
    const collab = (name: string, args: object) => {
      const id = this.word("call");
      listener.itemDone({
        type: "function_call",
        id,
        call_id: id,
        namespace: "agents",
        name,
        arguments: JSON.stringify(args),
      });
    };
    await arrival();
    if (this.stormy && random.chance(0.05))
      throw new ModelError("The model failed.", { info: "other", retryable: false });
    const target = random.pick(["/root", "/root/a", "/root/b", "/root/a/a"]);
    const action = this.stormy
      ? random.pick(["spawn", "send", "followup", "interrupt", "say", "say", "say", "say"])
      : "say";
    if (action === "spawn")
      collab("spawn_agent", {
        task_name: random.pick(["a", "b"]),
        message: this.word("mail"),
        fork_turns: random.pick(["all", "none"]),
      });
    else if (action === "send") collab("send_message", { target, message: this.word("mail") });
    else if (action === "followup") collab("followup_task", { target, message: this.word("mail") });
    else if (action === "interrupt") collab("interrupt_agent", { target });
    else
      listener.itemDone({
        type: "message",
        id: this.word("item"),
        role: "assistant",
        content: [{ type: "output_text", text: this.word("mail") }],
      });
    await arrival();
    return { responseId: "", usage: null, truncated: false };
  };
}
