// The models that `model/list` offers, with the choices that Codex makes for them. Any other name works too.

export interface ListedModel {
  id: string;
  provider: string;
  defaultEffort: string;
  /** Where Codex uses more of the window than the table of hosted models does. */
  contextWindow?: number;
}

export const DEFAULT_MODEL = "gpt-6.3-astra";

/** Each provider's first model is its default. */
export const LISTED_MODELS: readonly ListedModel[] = [
  { provider: "openai", id: DEFAULT_MODEL, defaultEffort: "low" },
  { provider: "openai", id: "gpt-6.2-sol", defaultEffort: "low", contextWindow: 500_000 },
  { provider: "openai", id: "gpt-6.2-astra", defaultEffort: "low" },
  { provider: "openai", id: "gpt-6.1-terra", defaultEffort: "low", contextWindow: 500_000 },
  { provider: "openai", id: "gpt-6.1-sol", defaultEffort: "low", contextWindow: 500_000 },
  { provider: "openai", id: "gpt-6-astra", defaultEffort: "low" },
  { provider: "openai", id: "gpt-6-sol", defaultEffort: "medium" },
  { provider: "openai", id: "gpt-6-luna", defaultEffort: "medium" },
  { provider: "openai", id: "gpt-5.6-sol", defaultEffort: "low" },
  { provider: "openai", id: "gpt-5.6-terra", defaultEffort: "medium" },
  { provider: "openai", id: "gpt-5.6-luna", defaultEffort: "medium" },
  { provider: "openai", id: "gpt-5.5", defaultEffort: "medium" },
  { provider: "anthropic", id: "claude-sonnet-5-6", defaultEffort: "medium" },
  { provider: "anthropic", id: "claude-opus-5-6", defaultEffort: "medium" },
  { provider: "anthropic", id: "claude-haiku-5-5", defaultEffort: "medium" },
  { provider: "ollama", id: "gpt-oss:20b", defaultEffort: "medium", contextWindow: 131_072 },
  { provider: "lmstudio", id: "openai/gpt-oss-20b", defaultEffort: "medium", contextWindow: 131_072 },
];

export const listedModel = (id: string): ListedModel | undefined => LISTED_MODELS.find((model) => model.id === id);

/** Undefined for a custom provider, whose models Heddle cannot know. */
export const defaultModelOf = (provider: string): string | undefined =>
  LISTED_MODELS.find((model) => model.provider === provider)?.id;

export const offersPriorityTier = (id: string): boolean => listedModel(id)?.provider === "openai";
