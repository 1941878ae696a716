// Usage: npm run simulate -- [--from SEED] [--seeds COUNT] [--plant publication] [--keep-going] [--log]
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { PLANTED_BUGS, simulate } from "./simulate.ts";
import { siteAt } from "./world.ts";

const { values } = parseArgs({
  options: {
    from: { type: "string", default: "0" },
    seeds: { type: "string", default: "1000" },
    plant: { type: "string" },
    "keep-going": { type: "boolean" },
    log: { type: "boolean" },
  },
});
// The server logs each injected fault.
if (!values.log) process.stderr.write = () => true;

const root = mkdtempSync(join(tmpdir(), "heddle-simulation-"));
const site = await siteAt(root);
// The server loads these at their first use, which would take longer in the first seed than in later ones.
await Promise.all([
  import("../../src/environment/local/sandbox/narrow.ts"),
  import("../../src/store/rollout/import-rollout.ts"),
]);
const [from, seeds] = [Number(values.from), Number(values.seeds)];
const counts: Record<string, number> = {};
const failures = new Set<string>();
let digest = "";
for (let seed = from; seed < from + seeds && (failures.size === 0 || values["keep-going"]); seed++) {
  try {
    const heard = await simulate(seed, site, values.plant && PLANTED_BUGS[values.plant]);
    const kinds = heard.map(({ method, error, params }) =>
      `${method ?? error?.data.code ?? "reply"} ${params?.turn?.status ?? params?.item?.kind ?? ""}`.trim(),
    );
    for (const kind of kinds) counts[kind] = (counts[kind] ?? 0) + 1;
    digest = createHash("sha256").update(kinds.join()).digest("hex");
  } catch (error: any) {
    const [reason] = error.message.split("\n");
    if (failures.has(reason)) continue;
    failures.add(reason);
    console.log(`Seed ${seed} failed: ${reason}\n  npm run simulate -- --from ${seed} --seeds 1 --log`);
    console.error(error);
  }
}
if (failures.size === 0) console.log(JSON.stringify({ passed: seeds, lastDigest: digest, counts }));
rmSync(root, { recursive: true });
process.exit(failures.size === 0 ? 0 : 1);
