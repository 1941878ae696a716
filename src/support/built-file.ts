import { createRequire } from "node:module";

/** The path of a bundled entry point, whether the caller runs from the source or from the bundle. */
export const builtFile = (name: string): string => createRequire(import.meta.url).resolve(`#dist/${name}`);
