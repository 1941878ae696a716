import { resolveHome } from "../config/home.ts";
import { trustProject } from "../config/trust.ts";

/** `heddle trust [DIR]`. */
export async function runTrust(folder = "."): Promise<void> {
  const { root, files } = await trustProject({ sources: { home: resolveHome(), cwd: process.cwd() } }, folder);
  console.log(`Trusted the project ${root}.`);
  for (const { path, keys } of files)
    console.log(`Trusted ${path} until it changes. It sets: ${keys.join(", ") || "nothing"}.`);
}
