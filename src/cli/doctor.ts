import { existsSync } from "node:fs";
import { join } from "node:path";
import { ConfigLoader, type ResolvedConfig } from "../config/config-loader.ts";
import { resolveHome } from "../config/home.ts";
import { checkSandbox, describeSandbox } from "../environment/local/sandbox/check-sandbox.ts";
import { HeddleError, invalidRequest, messageOf } from "../protocol/errors.ts";
import { connect, storeFailure } from "../store/sqlite/connection.ts";
import { databasePath } from "../store/sqlite/open.ts";
import { variable } from "../support/variables.ts";
import { type ConfigFlags, withServer } from "./channel.ts";
import { checkAnswer, checkToolCall, checkUsage, type LiveTurn, runLiveTurn } from "./live-check.ts";
import { inert } from "./terminal-text.ts";

// Each check returns what it found, or throws a problem whose message holds the remedy.

async function checkConfig(home: string, resolved: Promise<ResolvedConfig>): Promise<string> {
  const file = join(home, "config.toml");
  const { settings, warnings } = await resolved.catch((error: unknown) => {
    throw invalidRequest(`${messageOf(error)}\nCorrect that setting; docs/configuration.md lists them all.`);
  });
  const source = existsSync(file) ? file : `the defaults (there is no ${file})`;
  const notes = warnings.map(({ params }) => `\nwarning: ${params.summary ?? params.message} ${params.details ?? ""}`);
  return `${source}: the model ${settings.model}, from ${settings.modelProvider}${notes.join("")}`;
}

async function checkKey(resolved: Promise<ResolvedConfig>): Promise<string> {
  const config = await resolved.catch(() => null);
  if (!config) throw invalidRequest("Not checked, since the config names the key. Correct the config first.");
  const { id, envKey, bearerToken, auth } = config.runtime.provider;
  if (auth) return `it comes from the command ${auth.command}`;
  if (envKey && variable(envKey)) return `${envKey} is set`;
  if (bearerToken) return "the config holds one";
  if (!envKey) return `the provider "${id}" is configured to need none`;
  throw invalidRequest(`${envKey} is not set. Set it to your API key for "${id}", or choose another model_provider.`);
}

async function checkCommands(home: string, resolved: Promise<ResolvedConfig>): Promise<string> {
  const problem = await checkSandbox();
  if (problem) throw invalidRequest(problem);
  const config = await resolved.catch(() => null);
  return `a command ran in it${config ? `\n${await describeSandbox(home, config)}` : ""}`;
}

async function checkStore(home: string, flags: ConfigFlags): Promise<string> {
  const path = databasePath(home);
  await withServer(flags, (rpc) => rpc.request("thread/list", { limit: 1, modelProviders: [] }));
  // A listing reads a few pages. This reads them all.
  const database = await connect(path, true);
  try {
    const verdict = database.pragma("quick_check(1)", { simple: true });
    if (verdict === "ok") return `${path} is sound`;
    throw new HeddleError(
      "store_failed",
      `${path} is corrupt (${verdict}). Restore it from a backup, or move it aside.`,
    );
  } catch (error) {
    throw storeFailure(path, error);
  } finally {
    database.close();
  }
}

/** `heddle doctor`. Unless it is `live` it sends nothing over the network. It exits with 1 if a check fails. */
export async function runDoctor(flags: ConfigFlags & { live?: boolean }): Promise<void> {
  const home = resolveHome();
  // Resolved as for a thread, but without starting one, which would run the user's hooks and MCP servers.
  const resolved = new ConfigLoader({ home, cwd: ".", overrides: flags.config, profile: flags.profile }).resolve({});
  let liveTurn: Promise<LiveTurn> | undefined;
  const live = (check: (turn: LiveTurn) => string) => (): Promise<string> => {
    liveTurn ??= resolved.then((config) => runLiveTurn(flags, config));
    return liveTurn.then(check);
  };
  const checks = {
    config: () => checkConfig(home, resolved),
    key: () => checkKey(resolved),
    sandbox: () => checkCommands(home, resolved),
    store: () => checkStore(home, flags),
    ...(flags.live && { model: live(checkAnswer), tools: live(checkToolCall), usage: live(checkUsage) }),
  };
  for (const [name, check] of Object.entries(checks)) {
    const [verdict, text] = await check().then(
      (found) => ["ok", found] as const,
      (problem: unknown) => ["FAIL", messageOf(problem)] as const,
    );
    const label = verdict.padEnd(6) + name.padEnd(9);
    console.log(label + inert(text.trimEnd()).replaceAll("\n", `\n${" ".repeat(label.length)}`));
    if (verdict === "FAIL") process.exitCode = 1;
  }
  if (!flags.live) console.log("The provider was not asked. `heddle doctor --live` tries one small turn.");
}
