// Asks a provider what it is and how it serves a model. A local server's window is whatever it was started with, and
// some skip tools or drop messages without a word, so this cannot be left to their errors.
import * as z from "zod";
import { type ModelProfile, profileOf, UNKNOWN_MODEL } from "../catalogue/catalogue.ts";
import { FREE } from "../catalogue/prices.ts";

/** Gives a path's JSON, or undefined if the server has none there. With a body it posts, and waits longer. */
export type AskServer = (path: string, body?: object) => Promise<unknown>;

const tokens = z.int().positive().optional().catch(undefined);

const Listing = z.object({
  data: z.array(
    z.object({
      id: z.string(),
      owned_by: z.string().nullish(),
      meta: z.object({ n_ctx: tokens }).nullish(),
      max_model_len: tokens,
      context_length: tokens,
      context_window: tokens,
    }),
  ),
});
const LlamaProps = z.object({
  default_generation_settings: z.object({ n_ctx: tokens }).optional(),
  modalities: z.object({ vision: z.boolean() }).optional(),
});
const OllamaRunning = z.object({ models: z.array(z.object({ name: z.string(), context_length: tokens })) });
const OllamaModel = z.object({ capabilities: z.array(z.string()) });
const LmStudioListing = z.object({
  data: z.array(z.object({ id: z.string(), type: z.string(), loaded_context_length: tokens })),
});

/** A local server answers to any name, so the name says nothing of what it can do. */
const local = (
  localServer: ModelProfile["localServer"],
  model: string,
  contextWindow: number | undefined,
  more?: Partial<ModelProfile>,
): ModelProfile => ({
  ...UNKNOWN_MODEL,
  toolStyle: "functions",
  contextWindow: contextWindow ?? profileOf(model).contextWindow,
  localServer,
  prices: FREE,
  ...more,
});

async function ollama(ask: AskServer, model: string): Promise<ModelProfile> {
  const shown = OllamaModel.safeParse(await ask("../api/show", { model })).data;
  // It chooses the window as it loads a model, which a request without a prompt makes it do.
  await ask("../api/generate", { model, stream: false });
  const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
  const running = OllamaRunning.safeParse(await ask("../api/ps")).data?.models;
  const window = running?.find(({ name }) => names.includes(name.toLowerCase()))?.context_length;
  const can = (capability: string): boolean => shown?.capabilities.includes(capability) ?? true;
  const efforts = can("thinking") ? ["none", "low", "medium", "high", "max"] : [];
  return local("Ollama", model, window, { images: can("vision"), efforts });
}

/** Paths are relative to the provider's base URL. */
export async function probe(ask: AskServer, model: string): Promise<ModelProfile> {
  const listed = Listing.safeParse(await ask("models")).data?.data;
  const entry = listed?.find(({ id }) => id === model) ?? (listed?.length === 1 ? listed[0] : undefined);
  if (listed?.[0]?.owned_by === "llamacpp") {
    const props = LlamaProps.safeParse(await ask(`../props?model=${encodeURIComponent(model)}`)).data;
    const window = props?.default_generation_settings?.n_ctx ?? entry?.meta?.n_ctx;
    return local("llama.cpp", model, window, { images: props?.modalities?.vision ?? true });
  }
  if (entry?.max_model_len) return local("vLLM", model, entry.max_model_len);
  if (OllamaRunning.safeParse(await ask("../api/ps")).success) return ollama(ask, model);
  const studio = listed && LmStudioListing.safeParse(await ask("../api/v0/models")).data;
  const loaded = studio?.data.find(({ id }) => id === model);
  if (loaded) return local("LM Studio", model, loaded.loaded_context_length, { images: loaded.type === "vlm" });

  const profile = profileOf(model);
  const routed = entry?.id === model ? (entry.context_length ?? entry.context_window) : undefined;
  if (!routed) return profile;
  // A router translates each request, and may lose what is not a plain function.
  const contextWindow = profile.maxOutputTokens ? Math.min(routed, profile.contextWindow) : routed;
  return { ...profile, contextWindow, toolStyle: "functions", effortUpdates: false };
}
