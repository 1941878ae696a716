// The session's side of the subagent tools. The tree itself lives on the main thread.
import { composeMail } from "../../src/model/conversation/mail.ts";
import type { AgentAccess } from "../../src/tools/agent-access.ts";
import type { CallPort, SessionPort } from "./call-ports.ts";

export function agentAccessFor({ peer, journal, conversation, agentPath }: SessionPort, call: CallPort): AgentAccess {
  const { signal } = call.context;
  return {
    spawn: (options) => peer.call("spawnAgent", options, call.span?.id ?? null),
    // The mail is committed in the same batch as the call's output, so after a crash it is sent once or not at all.
    async mail(target, kind, text) {
      const agent = await peer.call("addressAgent", target, kind === "NEW_TASK");
      signal.throwIfAborted();
      const addressed = { to: agent.threadId, mail: composeMail(kind, agentPath, agent.path, text) };
      journal.send(addressed);
      journal.emit({ type: "mail", addressed });
      return agent;
    },
    waitForMail: (timeoutMs) =>
      call.waitFor("agents", "mail from other agents", () => conversation.awaitInput(timeoutMs, signal)),
    interrupt: (target) => peer.call("interruptAgent", target),
    close: (target) => peer.call("closeAgent", target),
    actOnWorkspace: (target, action) => peer.call("actOnAgentWorkspace", target, action),
    list: (pathPrefix) => peer.call("listAgents", pathPrefix),
  };
}
