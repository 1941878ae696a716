import { randomBytes } from "node:crypto";
import sharp from "sharp";

/** A grey image. One of noise cannot be compressed. */
export const picture = (width: number, height: number, { noise = false } = {}) =>
  sharp((noise ? randomBytes : Buffer.alloc)(width * height), { raw: { width, height, channels: 1 } }).toColourspace(
    "b-w",
  );

export const dataUrl = (bytes: Buffer, format = "png") => `data:image/${format};base64,${bytes.toString("base64")}`;

export const PIXEL = await picture(1, 1).png().toBuffer();
