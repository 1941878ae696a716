// A toolbox with a session that records what it is told. It also runs outside vitest.
import { Toolbox } from "../../actors/session/toolbox.ts";
import { LocalExecutor } from "../../src/environment/local/local-executor.ts";
import type { Launcher } from "../../src/environment/local/process/launcher.ts";
import { HeddleError } from "../../src/protocol/errors.ts";
import { textOf } from "../../src/protocol/model-items.ts";
import { SandboxPolicy } from "../../src/protocol/settings.ts";

export const WORKSPACE = { type: "workspaceWrite" };
export const READ_ONLY = { type: "readOnly" };
export const FULL_ACCESS = { type: "dangerFullAccess" };

export const call = (name: string, args: unknown): any => ({
  type: "function_call",
  name,
  arguments: JSON.stringify(args),
});
export const shell = (cmd: string, options = {}) => call("exec_command", { cmd, login: false, ...options });
export const patchText = (...lines: string[]) => ["*** Begin Patch", ...lines, "*** End Patch", ""].join("\n");
export const patch = (...lines: string[]): any => ({
  type: "custom_tool_call",
  name: "apply_patch",
  input: patchText(...lines),
});

export const settingsOf = (cwd: string, sandbox: object = WORKSPACE): any => ({
  model: "scripted",
  cwd,
  workspaceRoots: [cwd],
  environments: [{ environmentId: "local", cwd, runtimeWorkspaceRoots: [cwd] }],
  approvalPolicy: "never",
  sandbox: SandboxPolicy.parse(sandbox),
  permissionProfile: null,
  dynamicTools: [],
});

export const SANDBOX_CONFIG = {
  read: [],
  maxProcesses: null,
  maxMemoryMb: null,
  maskSecrets: true,
  allowLoginShell: true,
};

export interface Setup {
  home: string;
  settings: any;
  agent?: any;
  environment?: object;
  sandbox?: object;
  sessionId?: string;
  hooks?: object[];
}

export function openRig(
  launcher: Launcher,
  { home, settings, agent = null, sessionId = "thread-1", environment, sandbox, hooks = [] }: Setup,
) {
  const notifications: any[] = [];
  const completed: any[] = [];
  const approvals: any[] = [];
  const shellEnvironment = {
    inherit: "all",
    ignoreDefaultExcludes: false,
    exclude: [],
    includeOnly: [],
    set: {},
    secretNames: [],
    ...environment,
  };
  const thread = { id: "thread-1", sessionId, agent, ephemeral: true };
  const config: any = {
    settings,
    runtime: {
      builtInTools: ["exec_command", "write_stdin", "apply_patch", "view_image", "update_plan"],
      shellEnvironment,
      hooks,
      skills: [],
      sandbox: { ...SANDBOX_CONFIG, ...sandbox },
      toolOutputTokenLimit: 10_000,
    },
  };
  const host = { openExecutor: async () => new LocalExecutor(launcher, home, thread) };
  const tools = new Toolbox({ host, config, spec: { thread } } as any);
  let calls = 0;
  const rig = {
    tools,
    environment: () => tools.environment(config),
    completed,
    approvals,
    answer: (): boolean | Promise<boolean> => true,
    seen: (method: string) => notifications.filter((message) => message.method === method),
    context: {
      home,
      thread,
      config,
      turnId: "turn-1",
      signal: new AbortController().signal,
      notify: (method, params) => notifications.push({ method, ...params }),
      backpressure: () => undefined,
      startItem: (item) => notifications.push({ method: "item/started", item }),
      completeItem: (item) => completed.push(item),
      approve: async (request) => approvals.push(request) && rig.answer(),
      isApproved: () => false,
      describe: () => {},
    } as any,
    /** What the model would read. */
    run: (step: any, overrides = {}): Promise<string> =>
      tools
        .run({ item: { call_id: `call-${++calls}`, ...step }, context: { ...rig.context, ...overrides } } as any)
        .then(
          (output: any) => (typeof output === "string" ? output : (output[0].image_url ?? textOf(output))),
          (error) => (error instanceof HeddleError ? `ERROR ${error.message}` : Promise.reject(error)),
        ),
  };
  return rig;
}
