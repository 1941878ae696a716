// The entry point of the workers that run killable tasks (see src/support/killable.ts). Each task loads at its first use.
const TASKS: Record<string, () => Promise<(input: never) => unknown>> = {
  checkAnswer: async () => (await import("../src/tools/output-schema-check.ts")).checkAnswer,
  matchesAny: async () => (await import("../src/support/matches-any.ts")).matchesAny,
  patchBytes: async () => (await import("../src/tools/patch/apply-hunks.ts")).patchBytes,
};

export default async function runTask({ name, input }: { name: string; input: never }): Promise<unknown> {
  const task = await TASKS[name]?.();
  if (!task) throw new Error(`There is no killable task named ${name}`);
  return task(input);
}
