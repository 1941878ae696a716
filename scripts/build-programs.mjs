// Bundles the programs that Node starts: the command, the workers and the launcher. They are CommonJS with V8's
// compiled code beside them, because starting three threads from plain ES modules takes twice as long.
import { chmodSync, copyFileSync, writeFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { build } from "rolldown";
import { bundling } from "./bundling.mjs";

const PROGRAMS = {
  heddle: "src/cli/main.ts",
  "session-host": "workers/session-host.ts",
  "pool-worker": "node_modules/piscina/dist/worker.js",
  "killable-worker": "workers/killable-worker.ts",
  "store-worker": "workers/store-worker.ts",
  "postgres-worker": "workers/postgres-worker.ts",
  launcher: "src/environment/local/process/launcher-main.ts",
  terminal: "src/environment/local/process/terminal-main.ts",
  image: "src/model/images/fit-main.ts",
};

/** V8 compiles a function at its first call, and caches only what it has compiled, unless it is told not to be lazy. */
function compiled(code) {
  setFlagsFromString("--no-lazy");
  const script = new Script(code);
  setFlagsFromString("--lazy");
  return script.createCachedData();
}

/** The loader then need not decode it. */
const inAscii = (code) =>
  code.replace(/[\u0080-\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Every launch waits for piscina, so it is bundled. It starts its threads from the file `worker.js` beside itself. */
function addPoolWorker(name) {
  writeFileSync(`dist/${name}/worker.js`, 'require("../pool-worker.cjs");\n');
  writeFileSync(`dist/${name}/package.json`, '{ "type": "commonjs" }\n');
}

/** Returns the paths of all the modules that went into the bundles. */
export async function buildPrograms() {
  const modules = [];
  for (const [name, input] of Object.entries(PROGRAMS)) {
    const { output } = await build({
      ...bundling,
      input: { main: input },
      external: (id) => id === "@napi-rs/nice" || (id !== "piscina" && bundling.external.test(id)),
      output: {
        dir: `dist/${name}`,
        format: "cjs",
        exports: "named",
        dynamicImportInCjs: false,
        comments: false,
        postBanner: "(function (module, exports, require, __filename, __dirname) {",
        postFooter: "})",
      },
    });
    for (const { fileName, code, moduleIds } of output) {
      const ascii = inAscii(code);
      writeFileSync(`dist/${name}/${fileName}`, ascii);
      writeFileSync(`dist/${name}/${fileName}.v8`, compiled(ascii));
      modules.push(...moduleIds);
    }
    if (output.some(({ moduleIds }) => moduleIds.some((id) => id.endsWith("piscina/dist/index.js"))))
      addPoolWorker(name);
    copyFileSync("scripts/program-loader.cjs", `dist/${name}.cjs`);
  }
  chmodSync("dist/heddle.cjs", 0o755);
  return modules;
}
