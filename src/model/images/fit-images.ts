// Every image passes through here on its way into a history, since one that a provider refuses would be sent again
// with every later request.
import { execFile } from "node:child_process";
import pLimit from "p-limit";
import type { ContentPart } from "../../protocol/model-items.ts";
import { builtFile } from "../../support/built-file.ts";

const DECODE_TIMEOUT_MS = 30_000;
const MAX_URL_LENGTH = 16 * 2 ** 20;
const INLINE = /^data:[^,]*;base64,/;

const decoders = pLimit(2);

const unreadable = (reason: string): ContentPart => ({
  type: "input_text",
  text: `[An image was left out, because it is not a whole PNG, JPEG, GIF or WebP file: ${reason}]`,
});

function fitImage(image: Extract<ContentPart, { type: "input_image" }>, base64: string): Promise<ContentPart> {
  return new Promise((resolve) => {
    const options = { env: {}, timeout: DECODE_TIMEOUT_MS, killSignal: "SIGKILL", maxBuffer: MAX_URL_LENGTH } as const;
    const decoder = execFile(process.execPath, [builtFile("image.cjs")], options, (error, url, complaint) =>
      resolve(
        error ? unreadable(complaint.split("\n", 1)[0] || "decoding it took too long") : { ...image, image_url: url },
      ),
    );
    // If the decoder dies before it has read everything, its exit tells why.
    decoder.stdin?.on("error", () => {}).end(Buffer.from(base64, "base64"));
  });
}

function fitPart(part: ContentPart): ContentPart | Promise<ContentPart> {
  if (part.type !== "input_image" || !part.image_url?.startsWith("data:")) return part;
  const header = INLINE.exec(part.image_url)?.[0];
  return header ? decoders(fitImage, part, part.image_url.slice(header.length)) : unreadable("it is not in base64");
}

/** Decodes each inline image, and scales it down if need be. One that is damaged becomes a note. */
export const fitImages = (parts: readonly ContentPart[]): Promise<ContentPart[]> => Promise.all(parts.map(fitPart));
