// `npm run test:models`: installs conda-forge's llama.cpp and Ollama, and runs the checks where only loopback exists,
// since Ollama looks for outside hosts by itself. Arguments go to vitest.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { succeeds } from "../../scripts/apt.mjs";
import { fail, runOnLoopback } from "../../scripts/prepare.mjs";

/** The program that a variable names, or else conda-forge's, which is kept between runs. */
function program(variable, condaPackage, name) {
  if (process.env[variable]) return process.env[variable];
  const folder = join(homedir(), ".cache", "heddle-toolchains", condaPackage);
  const path = join(folder, "bin", name);
  if (existsSync(path)) return path;
  if (!succeeds(["micromamba", "--version"]))
    fail(`This needs ${name}. Install micromamba, or set ${variable} to its path.`);
  const create = ["create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", `${condaPackage}=*=cpu*`];
  execFileSync("micromamba", create, { stdio: "inherit" });
  return path;
}

const config = join(import.meta.dirname, "vitest.config.ts");
runOnLoopback(
  [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--config", config, ...process.argv.slice(2)],
  {
    env: {
      LLAMA_SERVER: program("LLAMA_SERVER", "llama.cpp", "llama-server"),
      OLLAMA: program("OLLAMA", "ollama", "ollama"),
    },
    // In a process namespace of their own, the servers end with the run, however that ends.
    namespaces: ["--pid", "--fork", "--kill-child", "--mount-proc"],
  },
);
