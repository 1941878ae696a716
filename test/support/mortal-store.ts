// The real store's worker, which exits when a test says so.
import { BroadcastChannel, workerData } from "node:worker_threads";
import "../../workers/store-worker.ts";

new BroadcastChannel(`store of ${workerData.home}`).onmessage = () => process.exit(1);
