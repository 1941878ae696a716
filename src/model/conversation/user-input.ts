// A client's input, as the model is given it.
import { resolve } from "node:path";
import type { Environment } from "../../environment/environment.ts";
import { HeddleError, invalidRequest } from "../../protocol/errors.ts";
import type { UserInput } from "../../protocol/items.ts";
import { type ContentPart, type ModelItem, textMessage } from "../../protocol/model-items.ts";
import type { Skill, ThreadConfig } from "../../protocol/runtime.ts";
import { readImage } from "../../tools/workspace/image.ts";

/** Most input needs no environment, and a thread opens its own at the first use. */
type OpenEnvironment = () => Promise<Environment>;

const MAX_SKILL_BYTES = 4 << 20;

/** An expected failure is told to the model in place of the file. */
function causeOf(error: unknown): string {
  if (error instanceof HeddleError) return error.message;
  throw error;
}

const text = (words: string): ContentPart => ({ type: "input_text", text: words });

const image = (image_url: string, detail: string | null | undefined): ContentPart =>
  detail ? { type: "input_image", image_url, detail } : { type: "input_image", image_url };

async function partsOf(input: UserInput, cwd: string, open: OpenEnvironment): Promise<ContentPart[]> {
  switch (input.type) {
    case "text":
      return [text(input.text)];
    case "image":
      return [image(input.url, input.detail)];
    case "localImage":
      try {
        // The user has named this file, so no sandbox applies.
        return [image(await readImage((await open()).unconfined(), resolve(cwd, input.path)), input.detail)];
      } catch (error) {
        return [text(`The image at ${input.path} could not be read: ${causeOf(error)}`)];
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

/** A command may have put a link in the file's place since the skill was found, so none is followed. */
async function skillText({ path, realPath }: Skill, environment: Environment): Promise<string> {
  const file = (await environment.realPath(path)) === realPath && (await environment.read(realPath, MAX_SKILL_BYTES));
  if (!file || file.isSymlink) throw invalidRequest(`${path} has been removed, or replaced by a link.`);
  return new TextDecoder().decode(file.bytes);
}

async function skillMessage(skill: Skill, environment: Environment): Promise<ModelItem> {
  const { name, path } = skill;
  const body = await skillText(skill, environment).catch((error: unknown) => `It could not be read: ${causeOf(error)}`);
  return textMessage("user", `<skill>\n<name>${name}</name>\n<path>${path}</path>\n${body}\n</skill>`);
}

export async function modelItemsOf(
  inputs: readonly UserInput[],
  { settings, runtime }: ThreadConfig,
  open: OpenEnvironment,
): Promise<ModelItem[]> {
  const content: ContentPart[] = [];
  for (const input of inputs) content.push(...(await partsOf(input, settings.cwd, open)));
  const items: ModelItem[] = content.length ? [{ type: "message", role: "user", content }] : [];
  for (const skill of runtime.skills)
    if (inputs.some((input) => asksFor(input, skill))) items.push(await skillMessage(skill, await open()));
  return items;
}
