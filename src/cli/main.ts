// The `heddle` command's entry point.
import { startHostEarly } from "../../workers/host-threads.ts";

// Nothing takes longer to start than a session host, so it boots on another core while the command line is read.
if (["app-server", "exec"].includes(process.argv[2] ?? "")) startHostEarly();

void import("./program.ts");
