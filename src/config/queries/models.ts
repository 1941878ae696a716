import { profileOf } from "../../model/catalogue/catalogue.ts";
import { effortFor } from "../../model/catalogue/efforts.ts";
import {
  DEFAULT_MODEL,
  defaultModelOf,
  LISTED_MODELS,
  listedModel,
  offersPriorityTier,
} from "../../model/catalogue/listed-models.ts";
import type { PageRequest } from "../../protocol/paging.ts";
import type { ConfigLoader } from "../config-loader.ts";
import { DEFAULT_PROVIDER, providerOf } from "../providers.ts";
import { type OffsetPage, offsetPage } from "./offset-page.ts";

export interface ModelEntry {
  id: string;
  model: string;
  displayName: string;
  description: string;
  hidden: false;
  isDefault: boolean;
  supportedReasoningEfforts: { reasoningEffort: string; description: string }[];
  defaultReasoningEffort: string;
  inputModalities: string[];
  supportsPersonality: false;
  multiAgentVersion: "v2";
  additionalSpeedTiers: string[];
  serviceTiers: { id: string; name: string; description: string }[];
  defaultServiceTier: null;
  upgrade: null;
  upgradeInfo: null;
  availabilityNux: null;
  modelSpecialty: null;
  availableAccessPrograms: null;
}

const COMMON_EFFORTS = ["low", "medium", "high"];

function entryOf(id: string, providerName: string, isDefault: boolean): ModelEntry {
  const profile = profileOf(id);
  const efforts = profile.efforts?.filter((effort) => effort !== "none" && effort !== "minimal") ?? COMMON_EFFORTS;
  const fast = offersPriorityTier(id);
  return {
    id,
    model: id,
    displayName: id,
    description: `Through ${providerName}`,
    hidden: false,
    isDefault,
    supportedReasoningEfforts: efforts.map((effort) => ({
      reasoningEffort: effort,
      description: `Reasoning effort ${effort}`,
    })),
    defaultReasoningEffort: profile.defaultEffort ?? effortFor(profile, "medium") ?? "none",
    inputModalities: profile.images ? ["text", "image"] : ["text"],
    supportsPersonality: false,
    multiAgentVersion: "v2",
    additionalSpeedTiers: fast ? ["fast"] : [],
    serviceTiers: fast ? [{ id: "priority", name: "Fast", description: "Priority processing, at a higher price" }] : [],
    defaultServiceTier: null,
    upgrade: null,
    upgradeInfo: null,
    availabilityNux: null,
    modelSpecialty: null,
    availableAccessPrograms: null,
  };
}

/** `model/list`: the model that a thread would get, then the others that the provider is known to serve. */
export function listModels(
  loader: ConfigLoader,
  params: PageRequest & { modelProvider?: string | null },
): OffsetPage<ModelEntry> {
  const stack = loader.stack();
  const configured = stack.config.model_provider ?? DEFAULT_PROVIDER;
  const { id, name } = providerOf(stack, params.modelProvider ?? configured);
  const usual = (id === configured && stack.config.model) || defaultModelOf(id) || DEFAULT_MODEL;
  // A custom provider that is given one of a vendor's models is taken for a gateway to that vendor.
  const vendor = defaultModelOf(id) ? id : listedModel(usual)?.provider;
  const ids = new Set([usual, ...LISTED_MODELS.flatMap((model) => (model.provider === vendor ? [model.id] : []))]);
  return offsetPage(
    [...ids].map((model) => entryOf(model, name, model === usual)),
    params,
  );
}
