// Installs the programs that the sandbox's tests run in it, where that takes no password.
import { existsSync } from "node:fs";
import { aptInstall } from "./apt.mjs";

const PACKAGES = { cc: "build-essential", curl: "curl", git: "git", make: "make", python3: "python3" };

for (const [program, name] of process.platform === "linux" ? Object.entries(PACKAGES) : []) {
  if (existsSync(`/usr/bin/${program}`) || aptInstall(name)) continue;
  console.error(`Some of the sandbox's tests will fail until /usr/bin/${program} is installed.`);
}
