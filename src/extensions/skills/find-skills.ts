import { basename, dirname, join } from "node:path";
import type { FileReader } from "../../environment/environment.ts";
import { readMarkdown } from "../../environment/markdown-file.ts";
import { messageOf } from "../../protocol/errors.ts";
import type { Skill } from "../../protocol/runtime.ts";

const SKILL_FILE = "SKILL.md";
const MAX_DEPTH = 6;
const MAX_FOLDERS_PER_ROOT = 2000;
const MAX_FRONT_MATTER_BYTES = 16 << 10;

export interface SkillRoot {
  path: string;
  scope: Skill["scope"];
}

export interface FoundSkills {
  skills: Skill[];
  errors: { path: string; message: string }[];
}

/** The SKILL.md files under a root, nearest first. What lies inside a skill's folder belongs to that skill. */
async function skillFiles(files: FileReader, root: string, errors: FoundSkills["errors"]): Promise<string[]> {
  const paths: string[] = [];
  const queue = [{ folder: root, depth: 0 }];
  for (const { folder, depth } of queue) {
    if (queue.length > MAX_FOLDERS_PER_ROOT) {
      errors.push({ path: root, message: `it has more than ${MAX_FOLDERS_PER_ROOT} folders to search for skills` });
      break;
    }
    try {
      const names = await files.names(folder);
      const isSkill = names.includes(SKILL_FILE);
      if (isSkill) paths.push(join(folder, SKILL_FILE));
      if ((isSkill && depth > 0) || depth === MAX_DEPTH) continue;
      for (const name of names) {
        if (!name.startsWith(".") && name !== "node_modules")
          queue.push({ folder: join(folder, name), depth: depth + 1 });
      }
    } catch (error) {
      errors.push({ path: folder, message: messageOf(error) });
    }
  }
  return paths;
}

/** A skill that cannot be read is reported, and does not hide the others. */
export async function findSkills(files: FileReader, roots: readonly SkillRoot[]): Promise<FoundSkills> {
  const found: FoundSkills = { skills: [], errors: [] };
  const seen = new Set<string>();
  for (const { path: root, scope } of roots) {
    for (const path of await skillFiles(files, root, found.errors)) {
      const { frontMatterOf } = await import("./front-matter.ts");
      try {
        const file = await readMarkdown(files, path, MAX_FRONT_MATTER_BYTES);
        if (!file || seen.has(file.realPath)) continue;
        seen.add(file.realPath);
        const { name = basename(dirname(path)), description } = frontMatterOf(file.text);
        found.skills.push({ name, description, path, realPath: file.realPath, scope });
      } catch (error) {
        found.errors.push({ path, message: messageOf(error).split("\n")[0] ?? "" });
      }
    }
  }
  return found;
}
