// A thread's settings, fitted to what its model takes. Whatever has to give way is named in a warning.
import type { ModelProfile } from "../../../src/model/catalogue/catalogue.ts";
import { apiEffort, effortFor } from "../../../src/model/catalogue/efforts.ts";
import type { ThreadConfig } from "../../../src/protocol/runtime.ts";

export interface ModelSettings {
  profile: ModelProfile;
  /** The whole context window. */
  window: number;
  /** The part of it that a conversation may fill, as clients are told. */
  usableWindow: number;
  compactAt: number;
  effort: string | null;
  verbosity: string | null;
  /** Where a format is enforced by a grammar, the model can no longer call tools. */
  formatAllowsTools: boolean;
  warnings: string[];
}

const USABLE_SHARE = 0.95;
const COMPACT_AT_SHARE = 0.9;
/** Heddle's instructions and tools take about 2,500 tokens, and one command's output can take 10,000. */
const SMALL_WINDOW = 16_000;

const HOW_TO_WIDEN = {
  Ollama: "Start it with a larger OLLAMA_CONTEXT_LENGTH.",
  "llama.cpp": "Start it with a larger --ctx-size.",
  vLLM: "Start it with a larger --max-model-len.",
  "LM Studio": "Load the model with a larger context length.",
};

/** `statedWindow` is what the provider has said of its window when it refused a request. */
export function modelSettingsOf(
  { settings, runtime }: ThreadConfig,
  known: ModelProfile,
  statedWindow: number,
): ModelSettings {
  const { model } = settings;
  const override = Object.hasOwn(runtime.modelOverrides, model) ? runtime.modelOverrides[model] : undefined;
  const profile = override ? { ...known, ...override } : known;
  const { localServer } = profile;
  const warnings: string[] = [];

  const wantedWindow = runtime.contextWindow ?? profile.contextWindow;
  const window = Math.min(wantedWindow, statedWindow, localServer ? profile.contextWindow : wantedWindow);
  if (window < wantedWindow && runtime.contextWindow !== null)
    warnings.push(
      `\`${model}\` is served with a window of ${window} tokens, so model_context_window is lowered to that.`,
    );
  if (localServer && profile.contextWindow < SMALL_WINDOW) {
    const problem = `${localServer} serves \`${model}\` with a window of only ${profile.contextWindow} tokens`;
    warnings.push(`${problem}, so the thread will often be compacted. ${HOW_TO_WIDEN[localServer]}`);
  }

  const effort = effortFor(profile, settings.effort);
  if (settings.effort !== null && (effort ?? "none") !== apiEffort(settings.effort)) {
    const instead = effort ? `\`${effort}\` is sent instead` : "none is sent";
    warnings.push(`\`${model}\` does not take the reasoning effort \`${settings.effort}\`, so ${instead}.`);
  }

  const takesVerbosity = profile.takesVerbosity !== false && runtime.provider.wireApi !== "anthropic";
  if (runtime.verbosity !== null && !takesVerbosity)
    warnings.push(`\`${model}\` does not take model_verbosity, so it is not sent.`);

  const isVendors = profile.vendor === "openai" || profile.vendor === "anthropic";
  const isNative = profile.toolStyle === "native" && runtime.provider.wireApi !== "chat";
  return {
    profile,
    window,
    usableWindow: Math.floor(window * USABLE_SHARE),
    compactAt: Math.max(1, Math.min(runtime.autoCompactTokenLimit ?? window, Math.floor(window * COMPACT_AT_SHARE))),
    effort,
    verbosity: takesVerbosity ? (runtime.verbosity ?? profile.defaultVerbosity) : null,
    formatAllowsTools: isVendors || isNative,
    warnings,
  };
}
