import type { ConfigLoader } from "../config-loader.ts";
import { DEFAULT_PROVIDER, providerOf } from "../providers.ts";

export interface AccountState {
  account: { type: "apiKey" } | null;
  requiresOpenaiAuth: false;
  userId: null;
  workspaceRouting: null;
}

/**
 * `account/read`. Heddle has no sign-in for a client to offer, so it never requires one:
 * without a key, the first turn says which variable to set.
 */
export function readAccount(loader: ConfigLoader): AccountState {
  const stack = loader.stack();
  const { id, envKey } = providerOf(stack, stack.config.model_provider ?? DEFAULT_PROVIDER);
  const hasOpenaiKey = id === "openai" && envKey !== null && Boolean(process.env[envKey]);
  return {
    account: hasOpenaiKey ? { type: "apiKey" } : null,
    requiresOpenaiAuth: false,
    userId: null,
    workspaceRouting: null,
  };
}
