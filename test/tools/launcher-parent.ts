// Starts one command through a launcher, and passes on its output.
import { Launcher } from "../../src/environment/local/process/launcher.ts";

new Launcher().spawn(JSON.parse(process.argv.at(-1)!), { onStdout: (data) => process.stdout.write(data) });
