// Timelines, read again at each update of the fleet, and the point in one that the user has scrubbed to.

import { useEffect, useState } from "react";
import type { RpcClient } from "../../../client/rpc-client.ts";
import type { ThreadTimelines, Trace, Transition } from "../../../protocol/inspection.ts";
import { logIfBug } from "./channel.ts";
import { useFleet, useNowMs } from "./fleet.ts";

/** The last value stays while the server cannot be reached. A slow read is never asked for twice. */
function usePolled<Value>(read: (rpc: RpcClient, key: string) => Promise<Value>, key: string): Value | undefined {
  const rpc = useFleet((state) => state.rpc);
  const [polled, setPolled] = useState<{ key: string; value: Value }>();
  useEffect(() => {
    if (!rpc) return;
    let phase: "idle" | "reading" | "stopped" = "idle";
    const poll = async (): Promise<void> => {
      if (phase !== "idle") return;
      phase = "reading";
      const value = await read(rpc, key).catch(logIfBug);
      if (phase !== "reading") return;
      phase = "idle";
      if (value) setPolled({ key, value });
    };
    void poll();
    const unsubscribe = useFleet.subscribe((now, before) => now.fleet !== before.fleet && poll());
    return () => {
      phase = "stopped";
      unsubscribe();
    };
  }, [rpc, read, key]);
  return polled?.key === key ? polled.value : undefined;
}

const readTimelines = (rpc: RpcClient, threadId: string): Promise<ThreadTimelines> =>
  rpc.request("heddle/inspect/timeline", { threadId });

const readManager = (rpc: RpcClient): Promise<Trace> => rpc.request("heddle/inspect/manager", {});

export const useTimelines = (threadId: string): ThreadTimelines | undefined => usePolled(readTimelines, threadId);

export const useManagerTrace = (): Trace | undefined => usePolled(readManager, "");

export interface TimelineStep extends Transition {
  /** Its position among all the machine's transitions, the forgotten ones included. */
  serial: number;
  /** Each is null where the timeline does not tell. */
  from: string | null;
  durationMs: number | null;
  forgottenBefore: number;
}

/** `untilMs` is null for a machine that has ended. */
function stepsOf({ transitions, gap }: Trace, untilMs: number | null): TimelineStep[] {
  return transitions.map((transition, index) => {
    const endMs = index + 1 === gap?.index ? null : (transitions[index + 1]?.atMs ?? untilMs);
    return {
      ...transition,
      serial: index + (gap && index >= gap.index ? gap.length : 0),
      from: index === gap?.index ? null : (transitions[index - 1]?.state ?? null),
      durationMs: endMs === null ? null : Math.max(endMs - transition.atMs, 0),
      forgottenBefore: index === gap?.index ? gap.length : 0,
    };
  });
}

export interface Scrubber {
  steps: TimelineStep[];
  index: number;
  isLive: boolean;
  /** Null goes back to following the machine. */
  scrubTo(index: number | null): void;
}

/** Scrubbing holds the timeline still, since a busy machine would soon push out what is being looked at. */
export function useScrubber(trace: Trace | undefined, hasEnded: boolean): Scrubber {
  const nowMs = useNowMs();
  const [held, setHeld] = useState<{ steps: TimelineStep[]; index: number } | null>(null);
  const steps = held?.steps ?? (trace ? stepsOf(trace, hasEnded ? null : nowMs) : []);
  return {
    steps,
    index: held?.index ?? steps.length - 1,
    isLive: held === null,
    scrubTo: (index) => setHeld(index === null ? null : { steps, index }),
  };
}
