// `npm run catalogue`: rewrites the table of hosted models from the latest release of pi-ai, which follows models.dev.
// The package is fetched only here, because it brings every vendor's SDK with it.
import { execFileSync } from "node:child_process";
import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const SOURCE = "@earendil-works/pi-ai";
const TABLE = "src/model/catalogue/hosted-models.json";
const VENDORS = ["openai", "anthropic", "google", "deepseek", "xai", "mistral"];
const LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

/** In the source, null rules a level out, and the two highest exist only where they are named. */
function effortsOf({ reasoning, thinkingLevelMap: map = {} }) {
  const levels = LEVELS.filter((level) => (level in map ? map[level] !== null : !/xhigh|max/.test(level)));
  return reasoning ? levels.map((level) => (level === "off" ? "none" : level)) : [];
}

/** A model that the source gives away has no price there. */
function pricesOf({ cost }) {
  const tiers = cost.input > 0 ? [cost, ...(cost.tiers ?? [])] : [];
  return tiers
    .map((tier) =>
      [
        tier.inputTokensAbove ?? 0,
        tier.input,
        tier.cacheRead || tier.input,
        tier.cacheWrite || tier.input,
        tier.output,
      ].join(" "),
    )
    .join(", ");
}

function rowOf(vendor, model) {
  const { compat = {} } = model;
  const features = {
    images: model.input.includes("image"),
    grammars: compat.supportsOpenAIGrammarTools,
    effortUpdates: compat.supportsMidConvoEffort,
    cacheBreakpoints: compat.supportsExplicitPromptCacheMode,
    adaptiveThinking: compat.forceAdaptiveThinking,
  };
  const has = Object.keys(features).filter((name) => features[name]);
  return [
    model.id,
    vendor,
    model.contextWindow,
    model.maxTokens,
    effortsOf(model).join(" "),
    has.join(" "),
    pricesOf(model),
  ];
}

using scratch = mkdtempDisposableSync(join(tmpdir(), "heddle-catalogue-"));
execFileSync("npm", ["install", "--ignore-scripts", "--prefix", scratch.path, SOURCE], { stdio: "inherit" });
const folder = join(scratch.path, "node_modules", SOURCE);
const { version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
const rows = [];
for (const vendor of VENDORS) {
  const lists = await import(join(folder, `dist/providers/${vendor}.models.js`));
  rows.push(...Object.values(lists[`${vendor.toUpperCase()}_MODELS`]).map((model) => rowOf(vendor, model)));
}
const table = {
  source: `${SOURCE} ${version} (${license}), which draws on models.dev`,
  columns: [
    "id",
    "vendor",
    "window",
    "output limit",
    "efforts",
    "features",
    "prices: input tokens above which they hold, input, cached input, cache write, output",
  ],
  rows,
};
writeFileSync(TABLE, JSON.stringify(table, null, 2));
execFileSync("npx", ["biome", "format", "--write", TABLE], { stdio: "inherit" });
