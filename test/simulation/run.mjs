// Bundles the simulation and runs it with the given arguments.
import { setup } from "../support/build-fixtures.mjs";

await setup();
await import("../.built/simulation.js");
