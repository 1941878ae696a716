// What the demo shows: progress, measurements and checks.
import { Presets, SingleBar } from "cli-progress";
import { HeddleError } from "../../protocol/errors.ts";

export function print(line: string): void {
  process.stdout.write(`${line}\n`);
}

export const count = (value: number): string => Math.round(value).toLocaleString("en-US");

export const duration = (ms: number): string => (ms < 1000 ? `${count(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);

export function check(claim: string, holds: boolean): void {
  print(`  ${holds ? "ok" : "FAILED"}: ${claim}`);
  if (!holds) throw new HeddleError("internal", `A check of the demo failed: ${claim}`);
}

/** Shows a bar while `work` runs, if there is a terminal to show it on. Returns the milliseconds that it took. */
export async function withProgress(
  label: string,
  total: number,
  work: (advance: () => void) => Promise<unknown>,
): Promise<number> {
  // With these options the bar changes no mode of the terminal, so a signal leaves nothing to restore.
  const options = { format: `  {bar} {value}/{total} ${label}`, clearOnComplete: true, linewrap: true, fps: 20 };
  const bar = new SingleBar({ ...options, stream: process.stdout }, Presets.shades_classic);
  const startedAtMs = performance.now();
  bar.start(total, 0);
  try {
    await work(() => bar.increment());
    return performance.now() - startedAtMs;
  } finally {
    bar.stop();
  }
}
