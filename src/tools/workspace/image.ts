import { resolve } from "node:path";
import { realPathOf } from "../../environment/local/sandbox/paths.ts";
import { readRegularFile } from "../../environment/local/sandbox/safe-files.ts";
import { invalidParams } from "../../protocol/errors.ts";

const MAX_IMAGE_BYTES = 20 * 1024 * 1024;

/** The formats that models take, by their first bytes in hex. */
const SIGNATURES = Object.entries({
  png: /^89504e47/,
  jpeg: /^ffd8ff/,
  gif: /^47494638/,
  webp: /^52494646.{8}57454250/,
});

/** The image at a real path, as a data URL. */
export function imageAt(realPath: string): string {
  const { bytes } = readRegularFile(realPath, MAX_IMAGE_BYTES);
  const format = SIGNATURES.find(([, signature]) => signature.test(bytes.toString("hex", 0, 12)))?.[0];
  if (!format) throw invalidParams(`${realPath} is not a PNG, JPEG, GIF or WebP image.`);
  return `data:image/${format};base64,${bytes.toString("base64")}`;
}

/** An image that the user named, as a data URL. No sandbox applies. */
export const readImage = async (path: string): Promise<string> => imageAt(realPathOf(resolve(path)));
