// A thread's settings, in the two shapes that the wire has for them.
import type { ThreadConfig } from "./runtime.ts";
import type { ThreadSettings } from "./settings.ts";

const commonView = (settings: ThreadSettings) => ({
  model: settings.model,
  modelProvider: settings.modelProvider,
  serviceTier: settings.serviceTier,
  cwd: settings.cwd,
  approvalPolicy: settings.approvalPolicy,
  approvalsReviewer: settings.approvalsReviewer,
  activePermissionProfile: settings.permissionProfile,
});

/** What the replies to start, resume and fork say beside the thread. */
export const configView = ({ settings, runtime }: ThreadConfig) => ({
  ...commonView(settings),
  sandbox: settings.sandbox,
  reasoningEffort: settings.effort,
  runtimeWorkspaceRoots: settings.workspaceRoots,
  instructionSources: runtime.userInstructions.map(({ path }) => path),
});

export type ConfigView = ReturnType<typeof configView>;

/** The `threadSettings` of `thread/settings/updated`. */
export const settingsView = (settings: ThreadSettings) => ({
  ...commonView(settings),
  sandboxPolicy: settings.sandbox,
  environments: settings.environments,
  effort: settings.effort,
  summary: settings.summary,
  collaborationMode: {
    mode: "default",
    settings: { model: settings.model, reasoning_effort: settings.effort, developer_instructions: null },
  },
});
