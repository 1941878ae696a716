import manifest from "../../package.json" with { type: "json" };

export const HEDDLE_VERSION: string = manifest.version;

/** The Codex release whose protocol Heddle speaks. Clients compare it with the version they need. */
export const CODEX_VERSION = "0.177.4";
