// The `heddle` command. Each subcommand's code is loaded only when it runs.
import { Command, Option } from "commander";
import { messageOf } from "../protocol/errors.ts";
import { HEDDLE_VERSION } from "../protocol/version.ts";

const USAGE_EXIT_CODE = 2;

const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const program = new Command("heddle")
  .description("Thousands of durable AI agent threads on one machine, behind Codex's app-server protocol.")
  .version(HEDDLE_VERSION)
  .option("-c, --config <key=value>", "override a setting of config.toml; the value is TOML", repeated)
  .option("-p, --profile <name>", "use a profile of config.toml")
  .configureHelp({ showGlobalOptions: true })
  .exitOverride(({ exitCode }) => process.exit(exitCode && USAGE_EXIT_CODE));

program
  .command("app-server")
  .description("serve the app-server protocol")
  .option("--listen <url>", "stdio://, ws://HOST:PORT or unix://PATH", "stdio://")
  .addOption(new Option("--stdio", "the same as --listen stdio://").conflicts("listen"))
  .addOption(new Option("--ws-auth <mode>", "require your own token of socket clients").choices(["capability-token"]))
  .option("--ws-token-file <path>", "the file that holds the token")
  .addOption(new Option("--ws-token-sha256 <hex>", "the token's SHA-256 digest").conflicts("wsTokenFile"))
  .action(async (_, command: Command) => (await import("./app-server.ts")).appServer(command.optsWithGlobals()));

program
  .command("demo")
  .description("watch threads and subagents outlive a killed server, on a scripted model that needs no key")
  .option("--conversations <count>", "how many conversations to hold", "1000")
  .action(async (options) => (await import("./demo.ts")).runDemo(options));

program
  .command("import")
  .description("bring in the config and threads of a Codex home")
  .argument("[codex-home]", "by default CODEX_HOME, or ~/.codex")
  .action(async (source?: string) => (await import("./import.ts")).runImport(source));

program
  .command("export")
  .description("write threads as Codex's rollout files")
  .argument("[thread-id...]", "by default all")
  .option("--to <folder>", "write under this folder, in place of the home")
  .action(async (ids: string[], options) => (await import("./export.ts")).runExport(ids, options));

program
  .command("trust")
  .description("let a project's .codex/config.toml, as it is now, set anything")
  .argument("[folder]", "by default the working folder")
  .action(async (folder?: string) => (await import("./trust.ts")).runTrust(folder));

void program
  .parseAsync()
  .catch((error: unknown) => {
    process.stderr.write(`heddle: ${messageOf(error)}\n`);
    process.exitCode = 1;
  })
  // An open stdin would keep the process alive.
  .then(() => process.stdout.write("", () => process.exit()));
