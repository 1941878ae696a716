// The entry point of the store's writer, and of its reader for long queries.
import { type MessagePort, workerData } from "node:worker_threads";
import { openSqliteStore } from "../src/store/sqlite/open.ts";
import { Link } from "./link.ts";
import type { StoreWorkerApi, StoreWorkerData } from "./store-workers.ts";

const { home, owner, readonly, port } = workerData as StoreWorkerData;
const opening = openSqliteStore(home, owner, readonly);
// Each caller is told of a store that cannot be opened.
opening.catch(() => {});

const api: StoreWorkerApi = {
  run: async (operation, args) => Reflect.apply((await opening)[operation], undefined, args),
  accept: (another: MessagePort) => void new Link(another, api),
};
api.accept(port);
