import type { ConfigLoader } from "../../src/config/config-loader.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import type { Store } from "../../src/store/store.ts";
import type { Threads } from "../thread/contract.ts";

/** All that subagent trees need from the rest of the server. */
export interface AgentServices {
  readonly home: string;
  readonly store: Store;
  readonly configs: Pick<ConfigLoader, "resolve">;
  readonly threads: Threads;
  newId(): string;
  launcher(): Promise<Launcher>;
  /** False once the server has begun to close its sessions. */
  isOpen(): boolean;
}
