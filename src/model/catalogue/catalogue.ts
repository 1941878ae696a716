// All that differs by model, in one place. The wire formats ask a profile, and never look at a model's name.
import hosted from "./hosted-models.json" with { type: "json" };
import { listedModel } from "./listed-models.ts";
import { type PriceTier, tiersOf } from "./prices.ts";

export interface ModelProfile {
  /** Whose rules it follows, through whichever provider it is reached. */
  vendor: string | null;
  contextWindow: number;
  maxOutputTokens: number | null;
  /** Empty for a model that does not think. Null when they are not known, and any is passed on. */
  efforts: readonly string[] | null;
  defaultEffort: string | null;
  /** Null when it is not known whether the model takes one. */
  takesVerbosity: boolean | null;
  defaultVerbosity: string | null;
  images: boolean;
  /** Over Responses: namespaces and custom tools as they are, or all as plain functions. */
  toolStyle: "native" | "functions";
  /** A custom tool's text can be held to a grammar. */
  grammars: boolean;
  /** An item in the history can change the effort, which keeps the cached prefix. */
  effortUpdates: boolean;
  cacheBreakpoints: boolean;
  /** Older Claude models take a budget of tokens instead. */
  adaptiveThinking: boolean;
  /** Empty when they are not known. */
  prices: readonly PriceTier[];
  /** The program that runs it, if that is a local server. */
  localServer: "llama.cpp" | "Ollama" | "LM Studio" | "vLLM" | null;
}

export const UNKNOWN_MODEL: ModelProfile = {
  vendor: null,
  contextWindow: 272_000,
  maxOutputTokens: null,
  efforts: null,
  defaultEffort: null,
  takesVerbosity: null,
  defaultVerbosity: null,
  images: true,
  toolStyle: "native",
  grammars: true,
  effortUpdates: false,
  cacheBreakpoints: false,
  adaptiveThinking: true,
  prices: [],
  localServer: null,
};

type Row = [
  id: string,
  vendor: string,
  window: number,
  output: number,
  efforts: string,
  features: string,
  prices: string,
];

/** What can be said of a model that is newer or older than the table. */
const FAMILIES: [RegExp, Partial<ModelProfile>][] = [
  [/^gpt-([5-9]|\d\d)|^o\d/, { vendor: "openai" }],
  [/^claude-(3|\w+-4(-[0-5])?$)/, { vendor: "anthropic", contextWindow: 200_000, adaptiveThinking: false }],
  [/^claude-/, { vendor: "anthropic", contextWindow: 200_000 }],
  [/^gemini-/, { vendor: "google" }],
  [/^deepseek-(?!r1|v[23]|coder)/, { vendor: "deepseek" }],
];

/** Routers and clouds add a vendor, a variant or a date to a name, and write Claude's versions with a dot. */
function plainName(model: string): string {
  const name = model.toLowerCase().replace(/^.*(\/|anthropic\.)|(-v\d+)?[:@].*$/g, "");
  return (name.startsWith("claude-") ? name.replaceAll(".", "-") : name).replace(/-\d{4}-?\d\d-?\d\d$/, "");
}

function fromRow([id, vendor, window, maxOutputTokens, levels, features, prices]: Row): Partial<ModelProfile> {
  const efforts = levels.split(" ").filter(Boolean);
  const listed = listedModel(id);
  // Left out, the effort of some of these is "none".
  const needsEffort = efforts.includes("medium") && (vendor === "openai" || features.includes("adaptiveThinking"));
  return {
    vendor,
    contextWindow: listed?.contextWindow ?? window,
    maxOutputTokens,
    efforts,
    defaultEffort: listed?.defaultEffort ?? (needsEffort ? "medium" : null),
    takesVerbosity: vendor === "openai" && efforts.length > 0 && id.startsWith("gpt-"),
    defaultVerbosity: listed?.provider === "openai" ? "low" : null,
    images: features.includes("images"),
    grammars: features.includes("grammars"),
    effortUpdates: features.includes("effortUpdates"),
    cacheBreakpoints: features.includes("cacheBreakpoints"),
    adaptiveThinking: features.includes("adaptiveThinking"),
    prices: tiersOf(prices),
  };
}

/** What is known of a model without asking its provider. */
export function profileOf(model: string): ModelProfile {
  const name = plainName(model);
  const row = (hosted.rows as Row[]).find(([id]) => id === name);
  const { contextWindow = UNKNOWN_MODEL.contextWindow } = listedModel(model) ?? {};
  const known = row ? fromRow(row) : FAMILIES.find(([family]) => family.test(name))?.[1];
  const profile = { ...UNKNOWN_MODEL, contextWindow, ...known };
  // Only OpenAI's own models are trained on namespaces and custom tools.
  const isNative = profile.vendor === null || (profile.vendor === "openai" && profile.grammars);
  return { ...profile, toolStyle: isNative ? "native" : "functions" };
}
