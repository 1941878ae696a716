import { invalidRequest } from "../protocol/errors.ts";
import { type ChannelFlags, withServer } from "./channel.ts";
import { ageOf, inert, printableJsonLine } from "./terminal-text.ts";

/** `heddle approvals`. Each action is shown whole, since that is what would be approved. */
export async function listApprovals(flags: ChannelFlags & { json?: boolean; thread?: string }): Promise<void> {
  const { data } = await withServer(flags, (rpc) => rpc.request("heddle/pending/list", { threadId: flags.thread }));
  if (flags.json) return void process.stdout.write(data.map(printableJsonLine).join(""));
  if (data.length === 0) console.error("No approval is waiting.");
  for (const { id, threadId, askedAtMs, action, params } of data) {
    const lines = [action, ...(typeof params.reason === "string" ? [`Reason: ${params.reason}`] : [])];
    console.log(`${id}  waiting ${ageOf(askedAtMs)}  in thread ${threadId}`);
    console.log(`${inert(lines.join("\n")).replace(/^/gm, "    ")}\n`);
  }
}

/** `heddle approvals approve` and `decline`. */
export function answerApprovals(ids: string[], decision: "accept" | "decline", flags: ChannelFlags): Promise<void> {
  return withServer(flags, async (rpc) => {
    const { data } = await rpc.request("heddle/pending/list", {});
    const unknown = ids.find((id) => !data.some((request) => request.id === id));
    if (unknown) throw invalidRequest(`No approval ${unknown} is waiting. \`heddle approvals\` lists those that are.`);
    for (const id of new Set(ids)) await rpc.request("heddle/pending/answer", { id, result: { decision } });
    console.error(
      "Stored. An agent that is running goes on at once. Otherwise run its job again, or `heddle exec resume THREAD`.",
    );
  });
}
