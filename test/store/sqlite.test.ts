import { onTestFinished } from "vitest";
import { openLocalStore } from "../../src/store/sqlite/open.ts";
import { tableSizes } from "../support/store.ts";
import { scratchFolder } from "../tools/support.ts";
import { storeContract } from "./contract.ts";

storeContract(async () => {
  const home = scratchFolder();
  return {
    async open() {
      const store = await openLocalStore(home);
      onTestFinished(store.close);
      return { ...store, die: store.close };
    },
    count: async (table) => tableSizes(home)[table] as number,
  };
});
