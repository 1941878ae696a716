import { type ContentPart, isOutput, type ModelItem } from "../../src/protocol/model-items.ts";

/** Most threads never see an image, so the decoder's side is loaded at the first. */
export async function withFittedImages(parts: ContentPart[]): Promise<ContentPart[]> {
  if (!parts.some(({ type }) => type === "input_image")) return parts;
  return (await import("../../src/model/images/fit-images.ts")).fitImages(parts);
}

/** A client's items, with their images made fit for the history. */
export async function fitItems(items: ModelItem[]): Promise<ModelItem[]> {
  for (const item of items) {
    if (item.type === "message") item.content = await withFittedImages(item.content);
    else if (isOutput(item) && Array.isArray(item.output)) item.output = await withFittedImages(item.output);
  }
  return items;
}
