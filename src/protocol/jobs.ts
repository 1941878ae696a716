// Jobs and keyed tasks: how a program that runs again finds the work that is done.
import * as z from "zod";

const JOB_SOURCE = "job:";

export const JobName = z.string().min(1, "must not be empty").max(200);

/** Names a task among those of one thread, or a step among those of one job. */
export const Key = z.string().min(1, "must not be empty").max(512);

/** A job is a root thread whose source holds the job's name. */
export const jobSource = (name: string): { custom: string } => ({ custom: JOB_SOURCE + name });

export const jobNameOf = (source: string | { custom?: string; subAgent?: unknown }): string | null =>
  typeof source === "object" && source.custom?.startsWith(JOB_SOURCE) ? source.custom.slice(JOB_SOURCE.length) : null;

/** Whether a path leads through an agent that a program spawned. The library ends such names with `__` and hex digits. */
export const isBelowProgramSpawn = (path: string): boolean => /__[0-9a-f]{8,12}(\/|$)/.test(path);

/** Travels in a task's mail, so that the key is committed together with the work that it names. */
export interface TaskClaim {
  /** The thread among whose tasks the key is unique. */
  ownerId: string;
  key: string;
  /** Stands for the task and the agent's definition. */
  fingerprint: string;
  /** Counts from 1. */
  attempt: number;
  /** The owner's tool call that asked for it. The key is forgotten once that call has its result. */
  callId: string | null;
}

export interface Task extends Pick<TaskClaim, "fingerprint" | "attempt"> {
  /** The agent of the newest attempt. */
  threadId: string;
  path: string;
  branch: string | null;
  /** An open task is queued, running, or cut by a crash. */
  status: "open" | "completed" | "failed" | "interrupted";
  /** The answer of a completed task, or the error of a failed one. */
  text: string | null;
  /** The turns that have worked on it and ended, in all attempts. */
  turns: { threadId: string; turnId: string }[];
}

export interface JobSummary {
  name: string;
  threadId: string;
  cwd: string;
  createdAtMs: number;
  /** How many of its tasks have each status. */
  tasks: Record<Task["status"], number>;
  steps: number;
}
