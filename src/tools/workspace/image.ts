import type { Environment } from "../../environment/environment.ts";
import { invalidParams } from "../../protocol/errors.ts";

const MAX_IMAGE_BYTES = 20 * 1024 * 1024;

/** The formats that models take, by their first bytes in hex. */
const SIGNATURES = Object.entries({
  png: /^89504e47/,
  jpeg: /^ffd8ff/,
  gif: /^47494638/,
  webp: /^52494646.{8}57454250/,
});

/** The image at a path, as a data URL. */
export async function readImage(environment: Environment, path: string): Promise<string> {
  const file = await environment.read(await environment.realPath(path), MAX_IMAGE_BYTES);
  if (!file) throw invalidParams(`There is no file ${path}.`);
  const { bytes } = file;
  const format = SIGNATURES.find(([, signature]) => signature.test(bytes.toString("hex", 0, 12)))?.[0];
  if (!format) throw invalidParams(`${path} is not a PNG, JPEG, GIF or WebP image.`);
  return `data:image/${format};base64,${bytes.toString("base64")}`;
}
