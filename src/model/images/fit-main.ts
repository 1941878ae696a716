// Reads an image on stdin, and writes on stdout a data URL that every provider takes. It is a program of its own, so
// that a file which exhausts or crashes a native decoder costs nothing else.
import { buffer } from "node:stream/consumers";
import sharp from "sharp";

/** Anthropic's limit once a request has more than 20 images. Every vendor scales to about this size itself. */
const MAX_SIDE = 2000;
/** 5 MB as base64, which is what Claude takes through Bedrock and Vertex. */
const MAX_BYTES = 3.5 * 2 ** 20;
const KEPT_FORMATS = ["png", "jpeg", "webp"];

sharp.block({ operation: ["VipsForeignLoad"] });
sharp.unblock({ operation: ["Png", "Jpeg", "Webp", "Nsgif"].map((format) => `VipsForeignLoad${format}Buffer`) });

async function fitted(bytes: Buffer): Promise<{ format: string; data: Buffer }> {
  const image = sharp(bytes, { autoOrient: true, failOn: "error" });
  const { format, width, height, pages = 1, orientation = 1 } = await image.metadata();
  const isPlain = KEPT_FORMATS.includes(format) && pages === 1 && orientation === 1;
  if (isPlain && Math.max(width, height) <= MAX_SIDE && bytes.length <= MAX_BYTES) {
    // Only decoding every pixel shows that the file is whole.
    await image.raw().toBuffer();
    return { format, data: bytes };
  }
  image.resize(MAX_SIDE, MAX_SIDE, { fit: "inside", withoutEnlargement: true });
  const lossless = format === "jpeg" ? null : await image.clone().png().toBuffer();
  if (lossless && lossless.length <= MAX_BYTES) return { format: "png", data: lossless };
  return { format: "jpeg", data: await image.flatten({ background: "white" }).jpeg({ quality: 80 }).toBuffer() };
}

buffer(process.stdin)
  .then(fitted)
  .then(
    ({ format, data }) => process.stdout.write(`data:image/${format};base64,${data.toString("base64")}`),
    (error: Error) => {
      process.stderr.write(error.message);
      process.exitCode = 1;
    },
  );
