// What a session host and the main thread may ask of each other.
import type { MessagePort } from "node:worker_threads";
import type { HostSurvey, SessionSpec } from "../actors/session/contract.ts";
import type { ServerConfig } from "../src/protocol/runtime.ts";
import type { Forwarder } from "../src/support/remote.ts";

export interface HostTask {
  port: MessagePort;
  home: string;
  /** This host's part of the process's budgets. */
  memory: ServerConfig["memory"];
  socketShare: number;
}

/** The config crosses as JSON, so that a host can keep one copy for all the sessions that have the same. */
export type PackedSpec = Omit<SessionSpec, "config"> & { settings: string; runtime: string };

export interface HostApi extends Forwarder {
  open(key: number, spec: PackedSpec): void;
  ping(): void;
  survey(afresh: boolean): Promise<HostSurvey>;
  close(): Promise<void>;
}

export interface MainApi extends Forwarder {
  openStorePort(): MessagePort;
}
