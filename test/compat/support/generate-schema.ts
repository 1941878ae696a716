import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { join } from "node:path";
import { CODEX } from "./programs.ts";

/** The schema is Codex's, so it is made afresh for each run and never kept. */
export function setup({ provide }) {
  if (Object.keys(networkInterfaces()).join() !== "lo") {
    throw new Error("Codex may run only where there is no network. Use `npm run test:compat`.");
  }
  const folder = mkdtempSync(join(tmpdir(), "codex-schema-"));
  execFileSync(process.execPath, [CODEX, "app-server", "generate-json-schema", "--experimental", "--out", folder], {
    env: { CODEX_HOME: folder },
    stdio: "pipe",
  });
  provide("schemaFile", join(folder, "codex_app_server_protocol.schemas.json"));
  return () => rmSync(folder, { recursive: true });
}
