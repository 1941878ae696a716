// A real session host that a test can hold at each step of start-up, look into, and break.
import { BroadcastChannel, threadId as workerId } from "node:worker_threads";
import { Session } from "../../actors/session/session.ts";
import { serveSessions } from "../../workers/serve-sessions.ts";

export default function barrierHost(task) {
  const channel = new BroadcastChannel(task.home);
  const waiting = new Map<number, (order: string) => void>();
  const sessions = new Map<number, Session>();

  class HeldSession extends Session {
    order = "go";

    async reach(step: string) {
      sessions.set(this.key, this);
      this.order = await new Promise((resolve) => {
        waiting.set(this.key, resolve);
        channel.postMessage({ step, key: this.key, threadId: this.spec.thread.id, workerId });
      });
      if (this.order === "throw") throw new Error(`${step} broke`);
      if (this.order === "exit") process.exit(1);
    }

    override async configure() {
      await this.reach("configure");
      await super.configure();
    }

    override async create() {
      await this.reach("create");
      await super.create();
    }

    override announce() {
      if (this.order === "warnFirst") this.transcript.notify("warning", { message: "too early" });
      if (this.order === "wrongId") this.journal.emit({ type: "configured", submissionId: "other" });
      super.announce();
    }
  }

  const faults = {
    exit: () => process.exit(1),
    throw: () =>
      setImmediate(() => {
        throw new Error("worker broke");
      }),
    spin() {
      for (;;);
    },
    throwInAction(session: Session) {
      session.turn!.end = () => {
        throw new Error("action broke");
      };
      session.send({ type: "turn.interrupt" });
    },
  };

  channel.onmessage = ({ data }: any) => {
    if (data.order) waiting.get(data.key)?.(data.order);
    if (data.fault && sessions.has(data.key)) faults[data.fault](sessions.get(data.key));
    if (!data.census) return;
    const alive = [...sessions.values()].filter(({ host, key }) => host.sessions.has(key));
    channel.postMessage({ alive: alive.map(({ key }) => key) });
  };
  return serveSessions(task, HeldSession);
}
