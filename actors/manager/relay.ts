// Passes a published session's news on to clients and to its tree, and returns credit as clients take it.
import { HeddleError } from "../../src/protocol/errors.ts";
import type { RequestId } from "../../src/protocol/wire.ts";
import { type Deferred, deferred } from "../../src/support/deferred.ts";
import type { Mark, News } from "../session/contract.ts";
import type { SessionLink } from "./session-link.ts";
import { unloadUnused } from "./supervision.ts";

/** Credit is returned in lumps, so that a short turn causes none. It must stay below the session's window. */
const CREDIT_LUMP = 48 * 1024;

export class Relay {
  readonly #link: SessionLink;
  #requests: Map<number, RequestId> | undefined;
  #uncredited = 0;
  #awaitedMark: Deferred<Mark> | null = null;
  /** News that waits while a client is being given the thread as it stood at a mark. */
  #held: News[] | null = null;

  constructor(link: SessionLink) {
    this.#link = link;
  }

  /** Stops the news at a known position of the log, until `thaw`. A snapshot up to there has no gap and no repeat. */
  freeze(): Promise<Mark> {
    this.#awaitedMark = deferred();
    this.#link.commands.cast("mark");
    return this.#awaitedMark.promise;
  }

  thaw(): void {
    const held = this.#held ?? [];
    this.#held = null;
    for (const news of held) this.pass(news);
  }

  end(failure: HeddleError | null): void {
    this.#awaitedMark?.reject(failure ?? new HeddleError("shutting_down", "The thread is closing."));
    this.thaw();
    for (const id of this.#requests?.values() ?? []) this.#link.manager.clients.withdraw(id);
  }

  pass(news: News): void {
    if (this.#held) this.#held.push(news);
    else this.#act(news);
  }

  #act(news: News): void {
    const { manager, thread, commands } = this.#link;
    switch (news.type) {
      case "lines":
        this.#sendLines(news.method, news.text);
        break;
      case "status":
        thread.openTurnId = news.turnId;
        thread.lastTurnId = news.turnId ?? thread.lastTurnId;
        if (news.turnId) manager.agents.noteStatus(thread, "running");
        manager.setStatus(thread, news.status);
        break;
      case "asking": {
        const id = manager.clients.ask(thread, news.method, news.params, (answer) =>
          commands.cast("answer", news.ask, answer),
        );
        this.#requests = (this.#requests ?? new Map()).set(news.ask, id);
        break;
      }
      case "asked":
        manager.clients.withdraw(this.#requests?.get(news.ask) ?? -1);
        this.#requests?.delete(news.ask);
        break;
      case "letter":
        manager.agents.post.deliver(thread, news.letter, { completesTask: news.completesTask });
        break;
      case "turnEnded":
        manager.totals.turns++;
        manager.agents.noteStatus(thread, news.status);
        break;
      case "spent":
        manager.totals.tokens += news.tokens - thread.tokens;
        thread.tokens = news.tokens;
        manager.agents.settle(thread);
        break;
      case "mark":
        this.#held = [];
        this.#awaitedMark?.resolve(news.mark);
        break;
      case "unused":
        unloadUnused(manager, thread, news.why);
    }
  }

  #sendLines(method: string, text: string): void {
    const { manager, thread, commands } = this.#link;
    const audience = manager.clients.audienceOf(thread);
    for (const client of audience) client.send(method, text);
    this.#uncredited += text.length;
    if (this.#uncredited < CREDIT_LUMP) return;
    const characters = this.#uncredited;
    this.#uncredited = 0;
    void Promise.all(Array.from(audience, (client) => client.drained())).then(() =>
      commands.cast("credit", characters),
    );
  }
}
