// What Heddle knows about models without asking a provider. Any other name works too, with the defaults.

export interface KnownModel {
  id: string;
  provider: string;
  contextWindow: number;
  efforts: string[];
  defaultEffort: string;
  /** It offers the "priority" service tier. */
  fast: boolean;
}

export const DEFAULT_CONTEXT_WINDOW = 272_000;
export const DEFAULT_MODEL = "gpt-6.3-astra";

export const COMMON_EFFORTS = ["low", "medium", "high"];

const openai = (id: string, defaultEffort: string, contextWindow = DEFAULT_CONTEXT_WINDOW): KnownModel => ({
  id,
  provider: "openai",
  contextWindow,
  efforts: [...COMMON_EFFORTS, "xhigh", ...(id === "gpt-5.5" ? [] : ["max"])],
  defaultEffort,
  fast: true,
});

const other = (provider: string, id: string, contextWindow: number): KnownModel => ({
  id,
  provider,
  contextWindow,
  efforts: COMMON_EFFORTS,
  defaultEffort: "medium",
  fast: false,
});

/** Each provider's first model is its default. */
export const KNOWN_MODELS: readonly KnownModel[] = [
  openai(DEFAULT_MODEL, "low"),
  openai("gpt-6.2-sol", "low", 500_000),
  openai("gpt-6.2-astra", "low"),
  openai("gpt-6.1-terra", "low", 500_000),
  openai("gpt-6.1-sol", "low", 500_000),
  openai("gpt-6-astra", "low"),
  openai("gpt-6-sol", "medium"),
  openai("gpt-6-luna", "medium"),
  openai("gpt-5.6-sol", "low"),
  openai("gpt-5.6-terra", "medium"),
  openai("gpt-5.6-luna", "medium"),
  openai("gpt-5.5", "medium"),
  other("anthropic", "claude-sonnet-5-6", 200_000),
  other("anthropic", "claude-opus-5-6", 200_000),
  other("anthropic", "claude-haiku-5-5", 200_000),
  other("ollama", "gpt-oss:20b", 131_072),
  other("lmstudio", "openai/gpt-oss-20b", 131_072),
];

export const knownModel = (id: string): KnownModel | undefined => KNOWN_MODELS.find((model) => model.id === id);

/** Undefined for a custom provider, whose models Heddle cannot know. */
export const defaultModelOf = (provider: string): string | undefined =>
  KNOWN_MODELS.find((model) => model.provider === provider)?.id;

export const contextWindowOf = (model: string): number =>
  knownModel(model)?.contextWindow ?? (model.startsWith("claude-") ? 200_000 : DEFAULT_CONTEXT_WINDOW);
