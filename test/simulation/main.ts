// Usage: npm run simulate -- [--from SEED] [--seeds COUNT] [--plant publication]
import { createHash } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { ConfigLoader } from "../../src/config/config-loader.ts";
import { PLANTED_BUGS, simulate } from "./simulate.ts";

const { values } = parseArgs({
  options: {
    from: { type: "string", default: "0" },
    seeds: { type: "string", default: "1000" },
    plant: { type: "string" },
    log: { type: "boolean" },
  },
});
// The server logs each injected fault.
if (!values.log) process.stderr.write = () => true;

const root = mkdtempSync(join(tmpdir(), "heddle-simulation-"));
const home = join(root, "home");
const configs = new ConfigLoader({ home, cwd: root, config: { heddle: { agents: { max_running: 1 } } } });
await configs.resolve({});
const [from, seeds] = [Number(values.from), Number(values.seeds)];
const counts: Record<string, number> = {};
let digest = "";
let seed = from;
try {
  for (; seed < from + seeds; seed++) {
    const heard = await simulate(seed, home, configs, values.plant && PLANTED_BUGS[values.plant]);
    const kinds = heard.map(({ method, error, params }) =>
      `${method ?? error?.data.code ?? "reply"} ${params?.turn?.status ?? params?.item?.kind ?? ""}`.trim(),
    );
    for (const kind of kinds) counts[kind] = (counts[kind] ?? 0) + 1;
    digest = createHash("sha256").update(kinds.join()).digest("hex");
  }
  console.log(JSON.stringify({ passed: seeds, lastDigest: digest, counts }));
} catch (error) {
  console.log(`Seed ${seed} failed. Replay it with: npm run simulate -- --from ${seed} --seeds 1 --log\n`, error);
  process.exitCode = 1;
} finally {
  rmSync(root, { recursive: true });
}
process.exit();
