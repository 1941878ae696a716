// Fills each Mermaid block of docs/statecharts.md with what the command above it prints.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

const PAGE = "docs/statecharts.md";
const BLOCK = /(`heddle chart (\w+)`:\n\n```mermaid\n)[^`]*/g;

const chart = (machine) => execFileSync(process.execPath, ["dist/heddle.cjs", "chart", machine], { encoding: "utf8" });

writeFileSync(
  PAGE,
  readFileSync(PAGE, "utf8").replace(BLOCK, (_, opening, machine) => opening + chart(machine)),
);
