// A home and a workspace, with one config.toml that both servers read.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

// Not the temporary folder: Codex refuses a home there, and sandboxes may write there.
const SCRATCH = join(homedir(), ".cache", "heddle-tests");

export function makeSite(modelUrl: string, { top = "", features = "", tables = "" } = {}) {
  mkdirSync(SCRATCH, { recursive: true });
  const root = mkdtempSync(join(SCRATCH, "bench-"));
  const [home, cwd] = [join(root, "home"), join(root, "work")];
  mkdirSync(home);
  mkdirSync(cwd);
  writeFileSync(
    join(home, "config.toml"),
    `model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
${top}
[model_providers.scripted]
name = "scripted"
base_url = "${modelUrl}"
wire_api = "responses"

# These keep Codex from work that Heddle is not asked to do.
[analytics]
enabled = false
[feedback]
enabled = false
[features]
apps = false
plugins = false
remote_plugin = false
shell_snapshot = false
${features}
${tables}
`,
  );
  const env = { PATH: process.env.PATH, HOME: root, SHELL: "/bin/bash", CODEX_HOME: home, HEDDLE_HOME: home };
  return { root, home, cwd, env, remove: () => rmSync(root, { recursive: true, force: true, maxRetries: 5 }) };
}

export type Site = ReturnType<typeof makeSite>;
