#!/usr/bin/env node
// Runs HEDDLE_BIN with the same arguments and stdio, and copies both directions to files in TAP_FOLDER.
import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";

const { HEDDLE_BIN, TAP_FOLDER } = process.env;
const child = spawn(HEDDLE_BIN, process.argv.slice(2), { stdio: ["pipe", "pipe", "inherit"] });

for (const [from, to, name] of [
  [process.stdin, child.stdin, "sent"],
  [child.stdout, process.stdout, "heard"],
]) {
  from.on("data", (chunk) => appendFileSync(`${TAP_FOLDER}/${process.pid}.${name}`, chunk));
  from.pipe(to).on("error", () => from.resume());
}
process.on("SIGTERM", () => child.kill("SIGTERM"));
child.on("close", (code) => process.exit(code ?? 1));
