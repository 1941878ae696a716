// The `heddle` command's entry point.
import { startHostEarly } from "../../workers/host-threads.ts";

const [command = "", ...flags] = process.argv.slice(2);

// Nothing takes longer to start than a session host, so it boots on another core while the command line is read.
// A thread copies the environment, and a cluster's node must first take its credentials out of that.
if (["app-server", "exec"].includes(command) && !flags.includes("--cluster")) startHostEarly();

void import("./program.ts");
