import { type Script, startModel } from "../../src/testing/index.ts";
import { type Launch, launch, type Server, type Target } from "./server.ts";
import { makeSite, type Site } from "./site.ts";

export interface Rig {
  target: Target;
  scale: number;
  site: Site;
  /** Replaces the model's script, which by default says "ok". */
  script(script: Script): void;
  open(options?: Launch, target?: Target, site?: Site): Promise<Server>;
  /** One more site on the same model. */
  newSite(): Site;
}

export interface Workload {
  config?: Parameters<typeof makeSite>[1];
  /** Each row, with how many times better than Codex it should be. Without these, only Heddle runs. */
  goals?: Record<string, number>;
  /** Returns a figure for each row. Lower is better. */
  run(rig: Rig): Promise<Record<string, number>>;
}

export async function measure(workload: Workload, target: Target, scale: number) {
  await using model = await startModel(undefined, { record: false });
  const [servers, sites] = [[] as Server[], [] as Site[]];
  const newSite = () => sites[sites.push(makeSite(model.url, workload.config)) - 1]!;
  const site = newSite();
  try {
    return await workload.run({
      target,
      scale,
      site,
      newSite,
      script: (script) => void Object.assign(model, { script }),
      open: async (options, which = target, where = site) =>
        servers[servers.push(await launch(which, where, options)) - 1]!,
    });
  } finally {
    await Promise.all(servers.map((server) => server.close()));
    for (const each of sites) each.remove();
  }
}
