import { existsSync } from "node:fs";
import { basename } from "node:path";

/** The shell that a command runs in, unless it names another. */
export const defaultShell = (): string => process.env.SHELL || (existsSync("/bin/bash") ? "/bin/bash" : "/bin/sh");

/** That shell as a model knows it, such as `bash`. */
export const shellName = (): string => basename(defaultShell());
