// A client's input, as the model is given it.
import { promises as files } from "node:fs";
import { resolve } from "node:path";
import { messageOf } from "../../protocol/errors.ts";
import type { UserInput } from "../../protocol/items.ts";
import { type ContentPart, type ModelItem, textMessage } from "../../protocol/model-items.ts";
import type { Skill, ThreadConfig } from "../../protocol/runtime.ts";

const text = (words: string): ContentPart => ({ type: "input_text", text: words });

const image = (image_url: string, detail: string | null | undefined): ContentPart =>
  detail ? { type: "input_image", image_url, detail } : { type: "input_image", image_url };

async function partsOf(input: UserInput, cwd: string): Promise<ContentPart[]> {
  switch (input.type) {
    case "text":
      return [text(input.text)];
    case "image":
      return [image(input.url, input.detail)];
    case "localImage":
      try {
        const { readImage } = await import("../../tools/workspace/image.ts");
        return [image(await readImage(resolve(cwd, input.path)), input.detail)];
      } catch (error) {
        return [text(`The image at ${input.path} could not be read: ${messageOf(error)}`)];
      }
    case "skill":
    case "mention":
      return [];
  }
}

const asksFor = (input: UserInput, { name, path }: Skill): boolean =>
  input.type === "skill"
    ? input.path === path || input.name === name
    : input.type === "text" && input.text.match(/\$[\w:-]*\w/g)?.includes(`$${name}`) === true;

async function skillMessage({ name, path }: Skill): Promise<ModelItem> {
  const body = await files
    .readFile(path, "utf8")
    .catch((error: unknown) => `It could not be read: ${messageOf(error)}`);
  return textMessage("user", `<skill>\n<name>${name}</name>\n<path>${path}</path>\n${body}\n</skill>`);
}

export async function modelItemsOf(
  inputs: readonly UserInput[],
  { settings, runtime }: ThreadConfig,
): Promise<ModelItem[]> {
  const content: ContentPart[] = [];
  for (const input of inputs) content.push(...(await partsOf(input, settings.cwd)));
  const items: ModelItem[] = content.length ? [{ type: "message", role: "user", content }] : [];
  for (const skill of runtime.skills)
    if (inputs.some((input) => asksFor(input, skill))) items.push(await skillMessage(skill));
  return items;
}
