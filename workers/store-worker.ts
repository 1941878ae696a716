// The entry point of the store's workers on a single machine.
import { openSqliteStore } from "../src/store/sqlite/open.ts";
import { serveStore } from "./serve-store.ts";

serveStore(({ home, owner, readonly }) => openSqliteStore(home, owner, readonly));
