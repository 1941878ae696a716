// The one method table. Stdio, sockets, the library and the dashboard all go through it.

import type * as z from "zod";
import type { Parsed } from "../protocol/json-text.ts";
import { agentMethods } from "./methods/agents.ts";
import { changeMethods } from "./methods/changes.ts";
import { configMethods } from "./methods/config.ts";
import { forkMethods } from "./methods/fork.ts";
import { initializeMethods } from "./methods/initialize.ts";
import { inspectMethods } from "./methods/inspect.ts";
import { jobMethods } from "./methods/jobs.ts";
import { mcpMethods } from "./methods/mcp.ts";
import { pendingMethods } from "./methods/pending.ts";
import { projectMethods } from "./methods/projects.ts";
import { readingMethods } from "./methods/reading.ts";
import { resumeMethods } from "./methods/resume.ts";
import { startMethods } from "./methods/start.ts";
import { terminalMethods } from "./methods/terminals.ts";
import { turnMethods } from "./methods/turns.ts";
import { workspaceMethods } from "./methods/workspaces.ts";

export const methods = {
  ...initializeMethods,
  ...startMethods,
  ...resumeMethods,
  ...forkMethods,
  ...turnMethods,
  ...terminalMethods,
  ...readingMethods,
  ...changeMethods,
  ...projectMethods,
  ...agentMethods,
  ...pendingMethods,
  ...workspaceMethods,
  ...jobMethods,
  ...inspectMethods,
  ...mcpMethods,
  ...configMethods,
};

export type MethodName = keyof typeof methods;
export type ParamsOf<Name extends MethodName> = z.input<(typeof methods)[Name]["params"]>;
export type ResultOf<Name extends MethodName> = Parsed<Awaited<ReturnType<(typeof methods)[Name]["handle"]>>>;
