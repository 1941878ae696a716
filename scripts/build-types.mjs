// Writes the declarations of the package's entry points. Those that they import from bundled packages, which users do
// not install, are copied in beside them.
import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { packageOf } from "./licences.mjs";

const { dependencies, exports } = JSON.parse(readFileSync("package.json", "utf8"));
const EMITTED = "dist/emitted";
const TYPES = "dist/types";

const tsc = (...args) =>
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...args], { encoding: "utf8" });
const comesWithTheUser = (name) => name in dependencies || /^(@types\/node|undici-types|@?typescript)\b/.test(name);

tsc("--noEmit", "false", "--emitDeclarationOnly", "--noCheck", "--rootDir", ".", "--outDir", EMITTED);
const entries = Object.values(exports).map(({ types }) => types.replace(TYPES, EMITTED));
const reached = tsc("--ignoreConfig", "--listFilesOnly", "--module", "nodenext", ...entries);

for (const file of reached.trim().split("\n")) {
  const owner = packageOf(file);
  if (!owner) cpSync(file, join(TYPES, relative(EMITTED, file)));
  else if (!comesWithTheUser(owner.name)) {
    for (const source of [file, join(owner.folder, "package.json")]) {
      cpSync(source, join(TYPES, "node_modules", owner.name, relative(owner.folder, source)));
    }
  }
}
rmSync(EMITTED, { recursive: true });
