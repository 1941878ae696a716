import { existsSync } from "node:fs";
import { join } from "node:path";

const SYSTEM_FOLDERS = ["/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin", "/opt/homebrew/bin"];

/** Finds a program that will run outside the sandbox. PATH is no guide: it often names folders that commands write. */
export const findSystemProgram = (name: string): string | undefined =>
  SYSTEM_FOLDERS.map((folder) => join(folder, name)).find((path) => existsSync(path));
