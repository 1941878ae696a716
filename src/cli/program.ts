// The `heddle` command. Each subcommand's code is loaded only when it runs.
import { Argument, Command, Option } from "commander";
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
  .option("--dashboard [port]", "also serve the dashboard on loopback, and print its URL on stderr")
  .option("--cluster", "be one node of the cluster at RIVET_ENDPOINT and HEDDLE_DATABASE_URL")
  .action(async (_, command: Command) => (await import("./app-server.ts")).appServer(command.optsWithGlobals()));

const exec = program
  .command("exec")
  .description("run one turn; progress goes to stderr, and the last message to stdout")
  .argument("[prompt]", "by default, or with -, it is read from stdin")
  .option("-m, --model <name>", "the model to use")
  .option("--oss", "use a local provider, by default ollama")
  .addOption(new Option("--local-provider <name>", "which one").choices(["ollama", "lmstudio"]).implies({ oss: true }))
  .addOption(
    new Option("-s, --sandbox <mode>", "what commands may write").choices([
      "read-only",
      "workspace-write",
      "danger-full-access",
    ]),
  )
  .option("--dangerously-bypass-approvals-and-sandbox", "run every command unasked, with no sandbox")
  .addOption(
    new Option("--approve-for-me", "let a reviewing model decide approvals; the sandbox is workspace-write").conflicts([
      "sandbox",
      "dangerouslyBypassApprovalsAndSandbox",
    ]),
  )
  .option("-C, --cd <folder>", "work in this folder")
  .option("--add-dir <folder>", "add a folder to the workspace", repeated)
  .option("--worktree", "work in a copy of the checkout; see `heddle workspace`")
  .option("--base <ref>", "with --worktree, start from this commit in place of your files")
  .option("--setup <command>", "with --worktree, run this there first")
  .option("-i, --image <file>", "attach an image to the prompt", repeated)
  .option("--skip-git-repo-check", "allow a folder outside a git repository")
  .option("--ephemeral", "store nothing")
  .option("--max-steps <count>", "fail the turn after this many model calls")
  .option("--timeout <seconds>", "fail the turn after this long")
  .option("--max-cost-usd <dollars>", "make no model call that could take the thread and its subagents past this")
  .option("--thread-source <label>", "label a new thread")
  .option("--output-schema <file>", "a JSON Schema that the last message must fit")
  .option("-o, --output-last-message <file>", "also write the last message to this file")
  .addOption(new Option("--color <when>", "colour the progress").choices(["always", "never", "auto"]))
  .option("--json", "print events on stdout, one JSON object a line")
  .addOption(new Option("--experimental-json").hideHelp())
  .addOption(new Option("--cyber-access-program <program>").hideHelp())
  .action(async (prompt: string | undefined, _, command: Command) =>
    (await import("./exec/exec.ts")).runExec(prompt, command.optsWithGlobals()),
  );

exec
  .command("resume")
  .description("run one more turn of a stored thread")
  .argument("[thread]", "its id or name")
  .argument("[prompt]", "by default, or with -, it is read from stdin; with none, a turn that was cut short goes on")
  .option("--last", "take the newest thread of this folder")
  .option("--all", "with --last, that of any folder")
  .action(async (_thread, _prompt, _, command: Command) =>
    (await import("./exec/exec.ts")).runResume(command.args, command.optsWithGlobals()),
  );

/** Of `exec`'s flags, these are about one thread or one stream of output. */
const NOT_FOR_MAP = new Set(["image", "ephemeral", "thread-source", "output-last-message", "color", "json"]);

const map = program
  .command("map")
  .description("run a job with one agent for each line of stdin, and print one result a line")
  .argument("<prompt>", "{} stands for the line; without it, the line is appended")
  .option("--job <name>", "name the job, so that running it again does only what is left")
  .option("-j, --width <count>", "how many agents work at once")
  .option("--retries <count>", "how many more times a failed agent is asked")
  .option("--merge", "give each agent a worktree, and merge its work")
  .option("--json", "print one JSON object a line")
  .action(async (prompt: string, _, command: Command) =>
    (await import("./map/map.ts")).runMap(prompt, command.optsWithGlobals()),
  );
for (const option of exec.options) if (!option.hidden && !NOT_FOR_MAP.has(option.name())) map.addOption(option);

const client = (name: string): Command =>
  program
    .command(name)
    .option("--remote <url>", "ask the server at ws://HOST:PORT or unix://PATH, in place of reading the home")
    .option("--remote-auth-token-env <name>", "the variable that holds its token; by default the home's is used");

const inspector = (name: string): Command => client(name).option("--json", "print one JSON object a line");

inspector("threads")
  .description("list threads, the most recently updated first")
  .option("-n, --limit <count>", "how many, or all", "25")
  .option("--search <text>", "only those with this in their title")
  .option("--archived", "the archived ones")
  .option("--subagents", "subagents too")
  .action(async (_, command: Command) => (await import("./threads.ts")).runThreads(command.optsWithGlobals()));

inspector("jobs")
  .description("list jobs, with what is done, failed, waiting and spent")
  .action(async (_, command: Command) => (await import("./jobs.ts")).runJobs(command.optsWithGlobals()));

inspector("tree")
  .description("show a thread's subagents, and what each is waiting on")
  .argument("<thread-id>")
  .action(async (id: string, _, command: Command) =>
    (await import("./tree.ts")).runTree(id, command.optsWithGlobals()),
  );

const approvals = inspector("approvals")
  .description("list the approvals that agents are waiting for")
  .option("--thread <id>", "only those of this thread or tree")
  .action(async (_, command: Command) => (await import("./approvals.ts")).listApprovals(command.optsWithGlobals()));

for (const [name, decision] of [
  ["approve", "accept"],
  ["decline", "decline"],
] as const) {
  approvals
    .command(name)
    .description(`${name} waiting requests, whether or not their process still runs`)
    .argument("<id...>")
    .action(async (ids: string[], _, command: Command) =>
      (await import("./approvals.ts")).answerApprovals(ids, decision, command.optsWithGlobals()),
    );
}

inspector("workspace")
  .description("review, merge, update or free the workspace of a thread")
  .addArgument(new Argument("<action>").choices(["diff", "merge", "update", "close"]))
  .argument("<thread-id>")
  .action(async (action, id: string, _, command: Command) =>
    (await import("./workspace.ts")).runWorkspace(action, id, command.optsWithGlobals()),
  );

client("dashboard")
  .description("serve a page that shows every agent's state machine, live")
  .option("--port <port>", "the loopback port; 0 is any that is free", "0")
  .action(async (_, command: Command) => (await import("./dashboard.ts")).runDashboard(command.optsWithGlobals()));

program
  .command("chart")
  .description("print one of Heddle's state machines")
  .addArgument(
    new Argument("[machine]").choices(["session", "thread", "manager", "host", "connection"]).default("session"),
  )
  .addOption(new Option("--format <format>").choices(["mermaid", "json"]).default("mermaid"))
  .action(async (machine, options) => (await import("./chart.ts")).runChart(machine, options));

program
  .command("doctor")
  .description("check the config, key, sandbox and store")
  .option("--live", "also make one small tool-calling turn on the model")
  .action(async (_, command: Command) => (await import("./doctor.ts")).runDoctor(command.optsWithGlobals()));

program
  .command("demo")
  .description("watch a job and many threads outlive a killed server, on a scripted model that needs no key")
  .option("--conversations <count>", "how many conversations to hold", "1000")
  .option("--dashboard", "serve the dashboard until stopped; the default on a terminal")
  .option("--no-dashboard", "end when the checks have run")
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
  .command("move-to-cluster")
  .description("copy a home's threads into the cluster's database at HEDDLE_DATABASE_URL")
  .argument("[home]", "by default HEDDLE_HOME, or ~/.heddle")
  .action(async (home?: string) => (await import("./cluster.ts")).runMove(home));

program
  .command("trust")
  .description("let a project's .codex/config.toml, as it is now, set anything")
  .argument("[folder]", "by default the working folder")
  .action(async (folder?: string) => (await import("./trust.ts")).runTrust(folder));

// A reader that has had enough, such as `head`, is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code === "EPIPE") return;
  process.stderr.write(`heddle: cannot write to stdout: ${error.message}\n`);
  process.exitCode = 1;
});

void program
  .parseAsync()
  .catch((error: unknown) => {
    process.stderr.write(`heddle: ${messageOf(error)}\n`);
    process.exitCode = 1;
  })
  // An open stdin would keep the process alive.
  .then(() => process.stdout.write("", () => process.exit()));
