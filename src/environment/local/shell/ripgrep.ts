// Models reach for `rg` first, so Heddle brings one along.
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { logError } from "../../../support/log.ts";

function findRipgrep(): string | null {
  try {
    const { rgPath }: { rgPath: string } = createRequire(import.meta.url)("@vscode/ripgrep");
    return dirname(rgPath);
  } catch (error) {
    logError("commands get no rg from Heddle", error);
    return null;
  }
}

/** It holds nothing but `rg`. Null if the package has no build for this system. */
export const RIPGREP_FOLDER = findRipgrep();
