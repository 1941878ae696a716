// What a cluster needs beyond a single machine's install. This file loads none of it.
import { createRequire } from "node:module";
import manifest from "../../package.json" with { type: "json" };
import { HeddleError } from "../protocol/errors.ts";

type Peer = keyof typeof manifest.peerDependencies;

const VARIABLES = {
  HEDDLE_DATABASE_URL: { protocol: /^postgres(ql)?:$/, example: "postgres://USER:PASSWORD@HOST/DATABASE" },
  RIVET_ENDPOINT: { protocol: /^https?:$/, example: "http://default:TOKEN@HOST:6420" },
};
type Variable = keyof typeof VARIABLES;

function isInstalled(name: Peer): boolean {
  try {
    createRequire(import.meta.url).resolve(name);
    return true;
  } catch {
    return false;
  }
}

/** Returns the variables' values, or says at once all that is missing. */
export function requirements<Name extends Variable>(what: string, peers: Peer[], names: Name[]): Record<Name, string> {
  const steps: string[] = [];
  const missing = peers.filter((name) => !isInstalled(name));
  const versions = missing.map((name) => `${name}@${manifest.peerDependencies[name].replace("^", "")}`);
  if (missing.length) steps.push(`Install beside Heddle: npm install ${versions.join(" ")}`);
  const values = {} as Record<Name, string>;
  for (const name of names) {
    const { protocol, example } = VARIABLES[name];
    values[name] = process.env[name] ?? "";
    if (!protocol.test(URL.parse(values[name])?.protocol ?? "")) steps.push(`Set ${name} to ${example}`);
    // They hold credentials, which the commands of a thread must not inherit.
    delete process.env[name];
  }
  if (steps.length === 0) return values;
  throw new HeddleError("invalid_config", `${what} is not set up (see docs/cluster.md):\n- ${steps.join("\n- ")}`);
}
