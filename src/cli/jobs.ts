import { type ChannelFlags, withServer } from "./channel.ts";
import { ageOf, columns, oneLine, printableJsonLine, spentText } from "./terminal-text.ts";

/** `heddle jobs`. */
export async function runJobs(flags: ChannelFlags & { json?: boolean }): Promise<void> {
  const rows: string[][] = [];
  await withServer(flags, async (rpc) => {
    const { data } = await rpc.request("heddle/job/list", {});
    if (data.length === 0) console.error("No jobs.");
    for (const { tasks, ...job } of data) {
      const { name, threadId, steps, createdAtMs } = job;
      const usage = await rpc.request("heddle/usage/read", { threadId });
      const approvals = (await rpc.request("heddle/pending/list", { threadId })).data.length;
      const counts = {
        done: tasks.completed,
        failed: tasks.failed + tasks.interrupted,
        waiting: tasks.open,
        approvals,
      };
      const figures = [...Object.values(counts), steps].map(String);
      if (flags.json) process.stdout.write(printableJsonLine({ ...job, ...counts, usage }));
      else rows.push([oneLine(name, 40), ...figures, spentText(usage), `${ageOf(createdAtMs)} ago`, threadId]);
    }
  });
  const heading = ["JOB", "DONE", "FAILED", "WAITING", "APPROVALS", "STEPS", "SPENT", "CREATED", "THREAD"];
  if (rows.length > 0) process.stdout.write(columns([heading, ...rows]));
}
