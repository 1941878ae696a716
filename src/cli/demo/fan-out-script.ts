// The scripted parts of a lead and its subagents. Like a model, each knows only what its request holds.
import { call, type Script, type ScriptRequest, type Step, say, textsOf } from "../../testing/steps.ts";

export const NUMBERS_FILE = "numbers.txt";
/** Each run of a command adds its name here: a record that does not depend on the server. */
export const RUNS_FILE = "runs.log";

export const COMMANDS = {
  sort: `sort -n ${NUMBERS_FILE} > sorted.txt`,
  dedupe: "uniq sorted.txt > distinct.txt",
  sum: "awk '{ sum += $1 } END { print \"sum=\" sum }' distinct.txt",
};

const commandLine = (name: string, command: string): string => `echo ${name} >> ${RUNS_FILE} && ${command}`;

const outputsOf = ({ input }: ScriptRequest): string[] =>
  input.flatMap(({ output }) => (typeof output === "string" ? [output] : []));

const sumsIn = (texts: string[]): number[] =>
  Array.from(texts.join("\n").matchAll(/sum=(\d+)/g), ([, sum]) => Number(sum));

/** A command whose outcome a crash left unknown is run again. One that failed ends the task. */
function subagent(request: ScriptRequest): Step[] {
  const outputs = outputsOf(request).filter((output) => !output.startsWith("aborted"));
  const failure = outputs.find((output) => !output.includes("exited with code 0"));
  if (failure) return [say(`A command failed: ${failure}`)];
  const next = Object.entries(COMMANDS)[outputs.length];
  if (!next) return [say(`sum=${sumsIn(outputs)}`)];
  return [call("exec_command", { cmd: commandLine(...next), login: false, yield_time_ms: 30_000 })];
}

function lead(request: ScriptRequest, folders: Map<string, string>): Step[] {
  if (outputsOf(request).length === 0) {
    const message = `Add up the distinct numbers in ${NUMBERS_FILE}.`;
    return Array.from(folders, ([task_name, cwd]) =>
      call("spawn_agent", { task_name, message, cwd, fork_turns: "none" }, "agents"),
    );
  }
  const answers = textsOf(request, "user").filter((text) => text.includes("FINAL_ANSWER"));
  if (answers.length < folders.size) return [call("wait_agent", {}, "agents")];
  const failure = answers.find((answer) => !answer.includes("sum="));
  return [say(failure ?? String(sumsIn(answers).reduce((total, sum) => total + sum, 0)))];
}

/** `folders` has each subagent's name and working folder. */
export const fanOutScript =
  (folders: Map<string, string>): Script =>
  (request) =>
    textsOf(request, "user").some((text) => text.includes("NEW_TASK")) ? subagent(request) : lead(request, folders);
