// What the demo's parts are given: a throw-away home and workspace, a scripted model, and a server to kill.
import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "smol-toml";
import type { RpcClient } from "../../client/rpc-client.ts";
import { type ScriptedModel, startModel } from "../../testing/scripted-model.ts";

const MAX_RUNNING_AGENTS = 6;

export interface DemoSetup extends AsyncDisposable {
  readonly home: string;
  readonly workspace: string;
  readonly model: ScriptedModel;
}

export interface DemoServer {
  /** The connection to the process that runs now. It has been initialised. */
  readonly rpc: RpcClient;
  /** Rejects when that process ends, so that nothing waits for ever on its notifications. */
  readonly lost: Promise<never>;
  start(): Promise<void>;
  /** Sends SIGKILL at once, and resolves when the process has gone. */
  kill(): Promise<void>;
}

export async function openStage(): Promise<DemoSetup> {
  const model = await startModel(undefined, { record: false });
  const root = await realpath(await mkdtemp(join(tmpdir(), "heddle-demo-")));
  const [home, workspace] = [join(root, "home"), join(root, "workspace")];
  await Promise.all([mkdir(home, { mode: 0o700 }), mkdir(workspace)]);
  const config = {
    ...model.config,
    sandbox_mode: "workspace-write",
    approval_policy: "on-request",
    sandbox_workspace_write: { exclude_slash_tmp: true, exclude_tmpdir_env_var: true },
    heddle: { agents: { max_running: MAX_RUNNING_AGENTS } },
  };
  await writeFile(join(home, "config.toml"), stringify(config));
  return {
    home,
    workspace,
    model,
    async [Symbol.asyncDispose](): Promise<void> {
      await model.close();
      await rm(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
