// AGENTS.md files, and the files of instructions that config names.
import { join } from "node:path";
import { localFiles } from "../environment/local/files/tracked-files.ts";
import { readMarkdown } from "../environment/markdown-file.ts";
import { messageOf } from "../protocol/errors.ts";
import type { RuntimeConfig } from "../protocol/runtime.ts";
import { configWarning, describeKey, originOf, pathIn } from "./layers.ts";
import type { Project } from "./project.ts";
import type { Stack } from "./stack.ts";
import { configError } from "./tables.ts";

type Instructions = RuntimeConfig["userInstructions"];

const NAMES = ["AGENTS.override.md", "AGENTS.md"];
const DEFAULT_PROJECT_BYTES = 32 << 10;
const MAX_BYTES = 4 << 20;

/** The first of `names` in a folder that has any text, cut to `maxBytes`. */
async function firstIn(stack: Stack, folder: string, names: string[], maxBytes: number): Promise<Instructions> {
  for (const path of names.map((name) => join(folder, name))) {
    try {
      const text = (await readMarkdown(localFiles(stack.reads), path, MAX_BYTES))?.text;
      if (!text?.trim()) continue;
      const bytes = Buffer.from(text);
      if (bytes.length <= maxBytes) return [{ path, text }];
      stack.warnings.push(
        configWarning(`${path} is cut to ${maxBytes} bytes. Shorten it, or raise project_doc_max_bytes.`, null, path),
      );
      return maxBytes > 0
        ? [{ path, text: new TextDecoder().decode(bytes.subarray(0, maxBytes), { stream: true }) }]
        : [];
    } catch (error) {
      stack.warnings.push(configWarning(`Ignoring ${path}: ${messageOf(error)}.`, null, path));
    }
  }
  return [];
}

/** The home's instructions, then one file for each folder of the project, within one budget for all of those. */
export async function userInstructionsOf(stack: Stack, project: Project | null): Promise<Instructions> {
  const { config, home } = stack;
  const found = await firstIn(stack, home, NAMES, MAX_BYTES);
  let bytesLeft = Math.min(config.project_doc_max_bytes ?? DEFAULT_PROJECT_BYTES, MAX_BYTES);
  if (!project || bytesLeft === 0) return found;
  const names = [...NAMES, ...(config.project_doc_fallback_filenames ?? []).filter((name) => !name.includes("/"))];
  for (const folder of project.folders.filter((path) => path !== home)) {
    for (const file of await firstIn(stack, folder, names, bytesLeft)) {
      found.push(file);
      bytesLeft -= Buffer.byteLength(file.text);
    }
  }
  return found;
}

export function readNamedFile(
  stack: Stack,
  key: "model_instructions_file" | "experimental_compact_prompt_file",
): string | undefined {
  const name = stack.config[key];
  if (name === undefined) return undefined;
  const path = pathIn(originOf(stack.layers, [key]), name, stack.cwd);
  const text = stack.reads.text(path, MAX_BYTES)?.trim();
  if (!text) throw configError(`${describeKey(stack.layers, [key])}: ${path} is missing or empty`);
  return text;
}
