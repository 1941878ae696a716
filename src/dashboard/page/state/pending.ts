// The approvals that wait in the store, those of other processes and of stopped ones too.
import { useEffect, useState } from "react";
import type { PendingRequest } from "../../../protocol/pending.ts";
import { keepChannel, sleep } from "./channel.ts";

const POLL_MS = 2000;

export type PendingRow = PendingRequest & { isOpen: boolean };

/** A request keeps its row once it is closed, so that the one below never moves under the pointer. */
export function usePending(): PendingRow[] {
  const [rows, setRows] = useState<PendingRow[]>([]);
  useEffect(() => {
    const controller = new AbortController();
    const seen = new Map<string, PendingRequest>();
    void keepChannel(
      async (rpc) => {
        for (;;) {
          const { data } = await rpc.request("heddle/pending/list", {});
          const open = new Set(data.map(({ id }) => id));
          for (const request of data) seen.set(request.id, request);
          setRows([...seen.values()].map((request) => ({ ...request, isOpen: open.has(request.id) })));
          await sleep(POLL_MS);
        }
      },
      // The page's header says when the server cannot be reached.
      () => {},
      { signal: controller.signal },
    );
    return () => controller.abort();
  }, []);
  return rows;
}
