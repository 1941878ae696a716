// The test's end of barrier-host.ts.
import { fileURLToPath } from "node:url";
import { BroadcastChannel } from "node:worker_threads";
import { onTestFinished } from "vitest";

export const fixtureFile = (name: string) => fileURLToPath(new URL(`./${name}.ts`, import.meta.url));

export interface Arrival {
  step: string;
  key: number;
  threadId: string;
  workerId: number;
  release(order?: "go" | "throw" | "exit" | "warnFirst" | "wrongId"): void;
}

export function barriers(home: string) {
  const channel = new BroadcastChannel(home);
  const holds: { step: string; resolve(arrival: Arrival): void }[] = [];
  const newest = new Map<string, Arrival>();
  let counted: (keys: number[]) => void;
  onTestFinished(() => channel.close());

  channel.onmessage = ({ data }: any) => {
    if (data.alive) return counted(data.alive);
    if (!data.step) return;
    const arrival = { ...data, release: (order = "go") => channel.postMessage({ key: data.key, order }) };
    newest.set(data.threadId, arrival);
    const at = holds.findIndex(({ step }) => step === data.step);
    if (at < 0) arrival.release();
    else holds.splice(at, 1)[0]!.resolve(arrival);
  };

  return {
    workerFiles: { host: fixtureFile("barrier-host") },
    /** Holds the next session that reaches a step. */
    hold: (step: "configure" | "create") => new Promise<Arrival>((resolve) => holds.push({ step, resolve })),
    workerOf: (threadId: string) => newest.get(threadId)!.workerId,
    /** Breaks the worker that hosts a thread, or with `throwInAction` its session alone. */
    inflict: (threadId: string, fault: "exit" | "throw" | "spin" | "throwInAction") =>
      channel.postMessage({ key: newest.get(threadId)!.key, fault }),
    /** The keys of the sessions that a lone worker holds. */
    census: () =>
      new Promise<number[]>((resolve) => {
        counted = resolve;
        channel.postMessage({ census: true });
      }),
  };
}
