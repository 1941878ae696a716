// Streams an answer from a running server, within a minute, and lets the agent run just one command.
// Start the server with `heddle app-server --listen ws://127.0.0.1:4500`, and give its URL as the argument.
import { agent, connect } from "heddle";

const ALLOWED = "git status --short";

await using heddle = await connect(process.argv[2] ?? "ws://127.0.0.1:4500");
const run = heddle.start(agent({ instructions: `You may run only: ${ALLOWED}` }), "What has changed here?", {
  cwd: process.cwd(),
  approvalPolicy: "untrusted",
  signal: AbortSignal.timeout(60_000),
  approve({ method, params }) {
    const allowed = method === "item/commandExecution/requestApproval" && params.commandActions[0]?.command === ALLOWED;
    return allowed ? "accept" : "decline";
  },
});
for await (const { method, params } of run) {
  if (method === "item/agentMessage/delta") process.stdout.write(params.delta);
}
await run.result();
