import { availableParallelism, totalmem } from "node:os";
import type { SandboxConfig, SandboxRules } from "../../../protocol/sandbox-rules.ts";
import type { SandboxLimits } from "../process/messages.ts";

/** A parallel build starts some threads for each core, in each of its jobs. */
const USUAL_PROCESSES = Math.max(1024, 128 * availableParallelism());
const USUAL_MEMORY_MB = Math.floor(Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2 / 2 ** 20);

export const limitsOf = (config: SandboxConfig, rules: SandboxRules | undefined): SandboxLimits => ({
  maxProcesses: Math.min(config.maxProcesses ?? USUAL_PROCESSES, rules?.maxProcesses ?? Infinity),
  maxMemoryMb: Math.min(config.maxMemoryMb ?? USUAL_MEMORY_MB, rules?.maxMemoryMb ?? Infinity),
});
