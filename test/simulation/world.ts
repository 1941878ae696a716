// What outlives a simulated process: the database, the model, and what clients have been promised.
import assert from "node:assert/strict";
import { ModelError, type StreamModel } from "../../src/model/types.ts";
import { connect } from "../../src/store/sqlite/connection.ts";
import { SqliteDatabase } from "../../src/store/sqlite/sqlite-database.ts";
import { Network, type Random, randomFrom } from "./network.ts";

/** The unique words of mail, as they occur in a text. */
export const mailIn = (json: string) => (json.includes("Mail between agents") && json.match(/mail#\d+/g)) || [];

export class World {
  network = new Network();
  random: Random;
  home: string;
  configs;
  database!: SqliteDatabase;
  /** While true, commits fail at random, and the model calls tools. */
  stormy = true;
  failures: unknown[] = [];
  ids: string[] = [];
  #serial = 0;

  constructor(seed: number, home: string, configs) {
    this.random = randomFrom(seed);
    this.home = home;
    this.configs = configs;
  }

  async open() {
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

  word = (kind: string) => `${kind}#${this.#serial++}`;

  /** Now and then it repeats the newest id, so that two sessions race for it. */
  newId = () => {
    if (this.ids.length > 0 && this.repeatsId) return this.ids.at(-1)!;
    return this.ids[this.ids.push(`00000000-0000-7000-8000-${String(this.ids.length).padStart(12, "0")}`) - 1]!;
  };
  repeatsId = false;

  streamModel: StreamModel = async (_, { input }, listener, signal) => {
    const mail = input.flatMap(mailIn);
    if (new Set(mail).size < mail.length)
      this.failures.push(new assert.AssertionError({ message: `mail came twice: ${mail}` }));
    const [lane, { random }] = [[], this];
    const arrival = async () => {
      await new Promise<void>((resolve) => this.network.post(lane, resolve));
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
