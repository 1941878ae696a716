// What the model is shown of an MCP result.
import * as z from "zod";
import type { McpToolResult } from "../../protocol/items.ts";
import type { ContentPart, ToolOutput } from "../../protocol/model-items.ts";

const MAX_IMAGES = 20;

const Text = z.object({ type: z.literal("text"), text: z.string() });
const Image = z.object({
  type: z.literal("image"),
  mimeType: z.enum(["image/png", "image/jpeg", "image/gif", "image/webp"]),
  data: z.string().min(1),
});

const withoutBytes = (key: string, value: unknown): unknown =>
  key === "data" || key === "blob" ? "[binary data left out]" : value;

export function toolOutputOf({ content, structuredContent }: McpToolResult, isError: boolean): ToolOutput {
  const lines: string[] = [];
  const images: ContentPart[] = [];
  for (const block of content) {
    const image = images.length < MAX_IMAGES && Image.safeParse(block).data;
    if (image) images.push({ type: "input_image", image_url: `data:${image.mimeType};base64,${image.data}` });
    else lines.push(Text.safeParse(block).data?.text ?? JSON.stringify(block, withoutBytes));
  }
  // Servers are asked to repeat structured content as text, and most do.
  const structured = structuredContent ? JSON.stringify(structuredContent) : "";
  const compact = (text: string): string => text.replace(/\s/g, "");
  if (structured && !compact(lines.join("")).includes(compact(structured))) lines.push(structured);
  if (isError) lines.unshift("The tool reported an error:");
  const text = lines.join("\n");
  if (images.length === 0) return text;
  return text ? [{ type: "input_text", text }, ...images] : images;
}
