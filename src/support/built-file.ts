import { fileURLToPath } from "node:url";

/** The path of a bundled entry point. This code lies two folders deep, both in the source and in every bundle. */
export const builtFile = (name: string): string => fileURLToPath(new URL(`../../dist/${name}`, import.meta.url));
