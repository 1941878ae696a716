import type { AgentStatus, SpawnOptions } from "../protocol/agents.ts";
import type { WorkspaceAction, WorkspaceResults } from "../protocol/workspaces.ts";

export interface AgentView {
  threadId: string;
  path: string;
  status: AgentStatus;
}

/** What a tool may do to the other agents of its tree. A `target` is a path, or the name of the caller's own child. */
export interface AgentAccess {
  spawn(options: SpawnOptions): Promise<AgentView>;
  /** A `NEW_TASK` starts a turn in an idle agent; a `MESSAGE` does not. */
  mail(target: string, kind: "MESSAGE" | "NEW_TASK", text: string): Promise<AgentView>;
  /** False at the timeout. */
  waitForMail(timeoutMs: number): Promise<boolean>;
  /** These two report the status that the agent had before. */
  interrupt(target: string): Promise<AgentView>;
  close(target: string): Promise<AgentView>;
  actOnWorkspace(target: string, action: WorkspaceAction): Promise<WorkspaceResults[WorkspaceAction]>;
  list(pathPrefix: string | null): Promise<AgentView[]>;
}
