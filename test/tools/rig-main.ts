// Runs calls in a process of its own, so that a test can choose the user and the environment.
import { Launcher } from "../../src/environment/local/process/launcher.ts";
import { openRig } from "./rig.ts";

const { setup, steps } = JSON.parse(process.argv[2]!);
const launcher = new Launcher();
const rig = openRig(launcher, setup);
const outputs: string[] = [];
for (const step of steps) outputs.push(await rig.run(step));
await rig.tools.close();
await launcher.close();
console.log(JSON.stringify(outputs));
