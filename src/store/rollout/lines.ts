// A rollout file as a stream of parsed lines.
import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createZstdDecompress } from "node:zlib";
import * as z from "zod";
import { describeIssues, HeddleError, invalidRequest, messageOf } from "../../protocol/errors.ts";
import { JsonLimitError, MAX_JSON_DEPTH, sanitizeJson } from "../../protocol/json-limits.ts";

const MAX_LINE_BYTES = 256 << 20;
/** A line wraps values that were within the usual depth in a few levels of its own. */
const LINE_LIMITS = { maxDepth: MAX_JSON_DEPTH + 20, maxChars: MAX_LINE_BYTES };
const NEWLINE = 0x0a;

const Line = z.object({
  timestamp: z.string().optional(),
  ordinal: z.int().optional(),
  type: z.string(),
  payload: z.unknown(),
  /** Heddle's own addition, which Codex passes over: exactly what the line stands for. */
  heddle: z.unknown().optional(),
});
export type Line = z.output<typeof Line>;

export function unreadable(location: string, cause: unknown): HeddleError {
  if (cause instanceof HeddleError && !(cause instanceof JsonLimitError)) return cause;
  const reason = cause instanceof z.ZodError ? describeIssues(cause) : messageOf(cause);
  return new HeddleError("invalid_request", `failed to load rollout ${location}: ${reason}`, { cause });
}

async function* chunksOf(path: string): AsyncGenerator<Uint8Array> {
  if (!(await stat(path)).isFile()) throw new Error("it is not a regular file");
  if (!path.endsWith(".zst")) return yield* createReadStream(path);
  // Opening errors and decoding errors both reach the reader, through the last stream.
  yield* pipeline(createReadStream(path), createZstdDecompress(), () => {});
}

/** Node's readline has no limit on a line, and would hide bytes that are not UTF-8. */
async function* rawLines(path: string): AsyncGenerator<Buffer[]> {
  let pieces: Uint8Array[] = [];
  let length = 0;
  for await (const chunk of chunksOf(path)) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const last = Buffer.from(chunk.buffer, chunk.byteOffset + start, end + 1 - start);
      lines.push(length === 0 ? last : Buffer.concat([...pieces, last]));
      [pieces, length, start] = [[], 0, end + 1];
    }
    yield lines;
    pieces.push(chunk.subarray(start));
    length += chunk.length - start;
    if (length > MAX_LINE_BYTES) throw new Error(`it has a line of more than ${MAX_LINE_BYTES >> 20} MB`);
  }
  yield [Buffer.concat(pieces)];
}

/** Each line that is not blank, with its number. `value` is undefined if the line is not JSON in UTF-8. */
export async function* jsonLines(path: string): AsyncGenerator<{ number: number; text: string; value: unknown }> {
  let number = 0;
  for await (const lines of rawLines(path))
    for (const bytes of lines) {
      number++;
      const text = bytes.toString();
      // This drops a byte order mark too.
      const json = text.trim();
      if (!json) continue;
      let value: unknown;
      try {
        value = isUtf8(bytes) ? JSON.parse(json) : undefined;
      } catch {
        value = undefined;
      }
      yield { number, text, value };
    }
}

const LINE_OPENING = '{"timestamp"';

/** What Codex writes first when it takes up a thread again. */
const Resumption = z.object({ type: z.enum(["thread_settings_applied", "task_started"]) });

/** Codex leaves a line that a crash tore in place, and goes on after it as if it had never been written. */
function wentOnAfterCrash(fragment: string, before: Line, after: Line): boolean {
  if (!LINE_OPENING.startsWith(fragment.trim().slice(0, LINE_OPENING.length))) return false;
  if (before.ordinal === undefined) return Resumption.safeParse(after.payload).success;
  return after.ordinal === before.ordinal + 1;
}

/** A torn line is harmless as the last one, or if its writer went on from there. Any other means missing history. */
export async function* rolloutLines(path: string): AsyncGenerator<{ location: string; line: Line }> {
  let location = path;
  let torn: { location: string; text: string } | undefined;
  let previous: Line | undefined;
  const corrupt = (where: string): HeddleError =>
    invalidRequest(`failed to load rollout ${where}: the line is not JSON in UTF-8. Repair it, or remove it.`);
  try {
    for await (const { number, text, value } of jsonLines(path)) {
      location = `${path}:${number}`;
      if (value === undefined) {
        if (torn || !previous) throw corrupt(torn?.location ?? location);
        torn = { location, text };
        continue;
      }
      const line = Line.parse(sanitizeJson(value, LINE_LIMITS));
      if (torn && previous && !wentOnAfterCrash(torn.text, previous, line)) throw corrupt(torn.location);
      [torn, previous] = [undefined, line];
      yield { location, line };
    }
    // A line that was written to its end was not torn.
    if (torn && /},?\s*\n$/.test(torn.text)) throw corrupt(torn.location);
  } catch (error) {
    throw unreadable(location, error);
  }
}
