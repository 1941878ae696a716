// Estimates of tokens, for what no provider has counted yet.
import { BYTES_PER_TOKEN } from "../../protocol/model-items.ts";

const IMAGE_DATA = /;base64,[\w+/=]+/g;
/** A picture costs what its pixels do, however long its data is. */
const IMAGE_STAND_IN = " ".repeat(1500 * BYTES_PER_TOKEN);

/** `charsPerToken` is the rate that the model's own counts have shown, where that is below the usual one. */
export function tokensIn(jsons: readonly string[], charsPerToken: number = BYTES_PER_TOKEN): number {
  let tokens = 0;
  for (const json of jsons) {
    const text = json.includes('"input_image"') ? json.replace(IMAGE_DATA, IMAGE_STAND_IN) : json;
    tokens += Math.max(Buffer.byteLength(text) / BYTES_PER_TOKEN, text.length / charsPerToken);
  }
  return Math.ceil(tokens);
}

export const charsIn = (jsons: readonly string[]): number => jsons.reduce((total, json) => total + json.length, 0);
