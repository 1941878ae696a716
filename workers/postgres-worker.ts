// The entry point of the store's workers on a node of a cluster.
import { getEnvironmentData } from "node:worker_threads";
import { openPostgresStore } from "../src/store/postgres/open.ts";
import { serveStore } from "./serve-store.ts";

const READER_CONNECTIONS = 2;

serveStore(async ({ owner, readonly }) =>
  openPostgresStore(String(getEnvironmentData("heddle.databaseUrl")), owner, readonly ? READER_CONNECTIONS : undefined),
);
