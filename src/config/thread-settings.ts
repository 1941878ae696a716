// Each setting comes from the first of these that has it: a typed field, the request's config, the store, config files.

import { DEFAULT_MODEL, defaultModelOf, listedModel, offersPriorityTier } from "../model/catalogue/listed-models.ts";
import type { SettingsRequest, ThreadSettings } from "../protocol/settings.ts";
import { readNamedFile } from "./instructions.ts";
import { flagsLayer, type Layer, originOf, threadWarning } from "./layers.ts";
import { choosePermissions } from "./permissions.ts";
import { DEFAULT_PROVIDER } from "./providers.ts";
import type { Stack } from "./stack.ts";
import { expand, merge, type Table, without } from "./tables.ts";
import type { Workplace } from "./workplace.ts";

type Stored = Partial<ThreadSettings>;

const overridesIn = (request: SettingsRequest): Table => expand(Object.entries(request.config ?? {}));

/** The thread's config overrides after this request. */
export function overridesOf(
  request: SettingsRequest,
  stored: Stored,
  layersWith: (overrides: Table) => Layer[],
): Table {
  const asked = overridesIn(request);
  const earlier = stored.configOverrides ?? {};
  // Overrides outrank a profile, but not those from before the profile was asked for.
  const profile = asked.profile
    ? merge(layersWith(merge([earlier, asked])).flatMap((layer) => (layer.profile ? [layer.table] : [])))
    : {};
  const kept = without(earlier, profile);
  if ((request.model ?? asked.model ?? stored.model) !== stored.model) delete kept.model_reasoning_effort;
  // These two are rivals, and within one table the newer could not be told from the older.
  if (asked.sandbox_mode ?? profile.sandbox_mode) delete kept.default_permissions;
  if (asked.default_permissions ?? profile.default_permissions) delete kept.sandbox_mode;
  return merge([kept, asked]);
}

function layersAskedFor({ layers }: Stack, request: SettingsRequest): Layer[] {
  const asked = overridesIn(request);
  return [...layers.filter(({ profile }) => profile !== undefined && profile === asked.profile), flagsLayer(asked)];
}

function withFallback({ warnings }: Stack, model: string, provider: string): string {
  const fallback = defaultModelOf(provider);
  const owner = listedModel(model)?.provider ?? (model.startsWith("claude-") ? "anthropic" : provider);
  if (!fallback || owner === provider) return model;
  warnings.push(threadWarning(`The provider \`${provider}\` does not serve \`${model}\`; using \`${fallback}\`.`));
  return fallback;
}

export const tierName = (tier: string | null): string => (tier === "fast" ? "priority" : (tier ?? "default"));

function supportedTier({ warnings }: Stack, wanted: string | null, model: string): string | null {
  if (wanted === null) return null;
  const tier = tierName(wanted);
  if (tier === "default" || tier === "flex" || (tier === "priority" && offersPriorityTier(model))) return tier;
  warnings.push(
    threadWarning(`The service tier \`${wanted}\` is not listed for the model \`${model}\`, and is left out.`),
  );
  return null;
}

export function chooseSettings(
  stack: Stack,
  request: SettingsRequest,
  stored: Stored,
  workplace: Workplace,
  configOverrides: Table,
): ThreadSettings {
  const { config } = stack;
  const asked = layersAskedFor(stack, request);
  const pick = <Value>(kept: Value | undefined, key: string, configured: Value): Value =>
    kept === undefined || originOf(asked, [key]) ? configured : kept;

  const modelProvider =
    request.modelProvider ?? pick(stored.modelProvider, "model_provider", config.model_provider ?? DEFAULT_PROVIDER);
  const wanted =
    request.model || pick(stored.model, "model", config.model || defaultModelOf(modelProvider) || DEFAULT_MODEL);
  const model = request.allowProviderModelFallback ? withFallback(stack, wanted, modelProvider) : wanted;
  const newModel = stored.model !== undefined && stored.model !== model;
  if (newModel) {
    const dropped = stored.effort ? ` Its saved reasoning effort, ${stored.effort}, is dropped.` : "";
    stack.warnings.push(
      threadWarning(
        `This thread was recorded with the model \`${stored.model}\` and goes on with \`${model}\`.${dropped}`,
      ),
    );
  }
  const tier =
    request.serviceTier === undefined
      ? pick(stored.serviceTier, "service_tier", config.service_tier ?? null)
      : (request.serviceTier ?? "default");
  const keepsBase =
    stored.baseInstructions !== undefined &&
    !originOf(asked, ["instructions"]) &&
    !originOf(asked, ["model_instructions_file"]);
  const usualApprovals = stack.project.trust === "untrusted" ? "untrusted" : "on-request";

  return {
    model,
    modelProvider,
    serviceTier: supportedTier(stack, tier, model),
    effort:
      request.effort ??
      pick(newModel ? undefined : stored.effort, "model_reasoning_effort", config.model_reasoning_effort ?? null),
    summary: request.summary ?? pick(stored.summary, "model_reasoning_summary", config.model_reasoning_summary ?? null),
    ...workplace,
    approvalPolicy:
      request.approvalPolicy ??
      pick(stored.approvalPolicy, "approval_policy", config.approval_policy ?? usualApprovals),
    approvalsReviewer:
      request.approvalsReviewer ??
      pick(stored.approvalsReviewer, "approvals_reviewer", config.approvals_reviewer ?? "user"),
    ...choosePermissions(stack, request, asked, stored),
    baseInstructions:
      request.baseInstructions ??
      (keepsBase
        ? stored.baseInstructions
        : (readNamedFile(stack, "model_instructions_file") ?? config.instructions)) ??
      null,
    developerInstructions:
      request.developerInstructions ??
      pick(stored.developerInstructions, "developer_instructions", config.developer_instructions ?? null),
    dynamicTools: request.dynamicTools ?? stored.dynamicTools ?? [],
    capabilityRoots: request.selectedCapabilityRoots ?? stored.capabilityRoots ?? [],
    configOverrides,
  };
}
