import { resolve } from "node:path";
import * as z from "zod";
import { defineTool } from "../tool.ts";
import { Text } from "./fields.ts";
import { readImage } from "./image.ts";

export const viewImage = defineTool({
  name: "view_image",
  description: "Shows you a PNG, JPEG, GIF or WebP file.",
  input: z.object({ path: Text }),
  async run(input, context) {
    const environment = await context.environment();
    const path = resolve(environment.cwd, input.path);
    const image_url = await readImage(environment, path);
    const item = { type: "imageView", id: context.callId, path } as const;
    context.startItem(item);
    context.completeItem(item);
    return [{ type: "input_image", image_url }];
  },
});
