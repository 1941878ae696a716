// Where skills are looked for, and which of them config turns off.
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { localFiles } from "../environment/local/files/tracked-files.ts";
import { type FoundSkills, findSkills, type SkillRoot } from "../extensions/skills/find-skills.ts";
import type { CapabilityRoot } from "../protocol/settings.ts";
import { configOf, pathIn } from "./layers.ts";
import type { Project } from "./project.ts";
import type { Stack } from "./stack.ts";

export interface ConfiguredSkills extends FoundSkills {
  skills: (FoundSkills["skills"][number] & { enabled: boolean })[];
}

export async function skillsOf(
  stack: Stack,
  project: Project | null,
  selected: readonly CapabilityRoot[],
): Promise<ConfiguredSkills> {
  const { cwd, home, layers, reads } = stack;
  const ofUser = [join(home, "skills"), join(homedir(), ".agents/skills")];
  const ofProject = [
    ...selected.map(({ location }) => resolve(cwd, location.path)),
    ...(project?.folders.toReversed().map((folder) => join(folder, ".agents/skills")) ?? []),
    ...(project?.configFolders.toReversed().map((folder) => join(folder, "skills")) ?? []),
  ];
  const roots = [...ofProject, ...ofUser].map(
    (path): SkillRoot => ({ path, scope: ofUser.includes(path) ? "user" : "repo" }),
  );
  const { skills, errors } = await findSkills(localFiles(reads), roots);

  // Rules add up across layers, so that a client's list does not turn on what the user turned off.
  const rules = layers
    .filter(({ table }) => table.skills)
    .flatMap((layer) =>
      (configOf([{ ...layer, table: { skills: layer.table.skills } }]).skills?.config ?? []).map((rule) => ({
        ...rule,
        path: rule.path && pathIn(layer, rule.path, cwd),
      })),
    );
  const enabled = ({ name, path }: FoundSkills["skills"][number]): boolean =>
    rules.findLast((rule) => rule.name === name || rule.path === path || rule.path === dirname(path))?.enabled ?? true;
  return { skills: skills.map((skill) => ({ ...skill, enabled: enabled(skill) })), errors };
}
