// The domain list of a permission profile, or of `features.network_proxy`.
import * as z from "zod";
import { describeIssues } from "../protocol/errors.ts";
import { HostPattern, type NetworkRules } from "../protocol/sandbox-rules.ts";
import { configWarning } from "./layers.ts";
import type { Stack } from "./stack.ts";
import { configError, isTable, merge, type Table } from "./tables.ts";

const NetworkTable = z.object({
  enabled: z.boolean().optional(),
  domains: z
    .record(z.string(), z.enum(["allow", "deny"]))
    .refine((domains) => domains["*"] !== "deny", "* may only allow; an unlisted host is refused anyway")
    .default({}),
  mode: z.enum(["full", "limited"]).optional(),
  allow_local_binding: z.boolean().optional(),
  dangerously_allow_all_unix_sockets: z.boolean().optional(),
});

/** Null while the feature is off. */
function featureTable({ config }: Stack): Table | null {
  const feature = config.features?.network_proxy;
  if (!isTable(feature)) return feature === true ? {} : null;
  return feature.enabled === false ? null : feature;
}

/** A profile's `network` table above the feature's. Undefined if they leave the network open. `where` names them. */
export function networkRulesOf(stack: Stack, where: string, ofProfile: Table = {}): NetworkRules[] | undefined {
  const feature = featureTable(stack);
  const table = merge([feature ?? {}, ofProfile]);
  const { data, error } = NetworkTable.safeParse(table);
  if (error) throw configError(`${where}: ${describeIssues(error)}`);
  const unused = Object.keys(table).filter((key) => !Object.hasOwn(NetworkTable.shape, key));
  if (unused.length > 0)
    stack.warnings.push(
      configWarning(`Ignoring ${unused.join(", ")} in ${where}: Heddle's proxy has no such setting.`),
    );

  const patterns = Object.keys(data.domains);
  const odd = patterns.find((pattern) => !HostPattern.safeParse(pattern).success);
  if (odd !== undefined)
    throw configError(
      `${where}: "${odd}" is not a host, *.domain, **.domain or *. Leave out any scheme, port or path.`,
    );
  const hasList = feature !== null || "domains" in table;
  const limited = data.mode === "limited";
  if (!hasList && !limited) return undefined;
  const { allow = [], deny = [] } = Object.groupBy(patterns, (pattern) => data.domains[pattern] ?? "deny");
  return [{ allow: hasList ? allow : ["*"], deny, limited, allowLocal: data.allow_local_binding === true }];
}
