import type { ConfigLoader } from "../config-loader.ts";
import { readableProject } from "../runtime-config.ts";
import { type ConfiguredSkills, skillsOf } from "../skills.ts";
import { type ByFolder, forEachFolder } from "./folders.ts";

export interface SkillsEntry {
  skills: (Omit<ConfiguredSkills["skills"][number], "realPath"> & { pluginId: null })[];
}

/** `skills/list`. */
export const listSkills = (
  loader: ConfigLoader,
  { cwds }: { cwds?: string[] | null },
): Promise<ByFolder<SkillsEntry>> =>
  forEachFolder<SkillsEntry>(loader, cwds, { skills: [] }, async (stack) => {
    const { skills, errors } = await skillsOf(stack, readableProject(stack, stack.cwd), []);
    return { skills: skills.map(({ realPath: _, ...skill }) => ({ ...skill, pluginId: null })), errors };
  });
