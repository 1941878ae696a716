// What becomes of a command that asks for a host outside its domain list.
import type { NetworkRequest, RefusalReason } from "../../environment/network.ts";
import type { ApprovalRequest, CallContext } from "../types.ts";
import { mayAsk } from "./approvals.ts";

const CAUSES: Record<RefusalReason, string> = {
  denied: "the sandbox's domain list denies it",
  not_allowed: "it is not on the sandbox's domain list, and nobody approved it",
  not_allowed_local: "it leads to a local address that the sandbox's domain list does not name",
  method_not_allowed: "the sandbox's network is limited to GET, HEAD and OPTIONS over plain HTTP",
};

export const describeRefusal = ({ host, port }: NetworkRequest, reason: RefusalReason): string =>
  `Network access to ${host} (port ${port}) was refused: ${CAUSES[reason]}.`;

function approvalFor({ host, port, protocol }: NetworkRequest, command: string, context: CallContext): ApprovalRequest {
  return {
    method: "item/commandExecution/requestApproval",
    params: {
      kind: "command",
      environmentId: context.config.settings.environments[0]?.environmentId ?? null,
      reason: `${host} is not on the sandbox's domain list.`,
      networkApprovalContext: { host, protocol },
      proposedNetworkPolicyAmendments: ["allow", "deny"].map((action) => ({ host, action })),
    },
    action: `Connect to ${host} on port ${port} (${protocol}), for the command: ${command}`,
    keys: [JSON.stringify(["network", host, port, protocol])],
    hasStarted: true,
  };
}

/** One command's questions. They are asked one at a time, and connections that wait for the same host share an answer. */
export class HostApprovals {
  /** The call that is waiting on the command. Without one there is no turn to ask in. */
  caller: CallContext | null;
  readonly #command: string;
  readonly #origin: CallContext;
  readonly #open = new Map<string, Promise<boolean>>();

  constructor(command: string, origin: CallContext) {
    this.#command = command;
    this.#origin = origin;
    this.caller = origin;
  }

  /** Settles once the questions that are open now have their answers. Null if there are none. */
  get answered(): Promise<unknown> | null {
    return this.#open.size > 0 ? Promise.allSettled([...this.#open.values()]) : null;
  }

  decide(request: NetworkRequest): Promise<boolean> {
    const approval = approvalFor(request, this.#command, this.#origin);
    if (this.#origin.isApproved(approval.keys)) return Promise.resolve(true);
    const key = approval.keys.join();
    const ask = async (): Promise<boolean> => {
      const { caller } = this;
      if (!caller || caller.signal.aborted || !mayAsk(caller.config.settings.approvalPolicy)) return false;
      return caller.approve(approval);
    };
    return this.#open.getOrInsertComputed(key, () =>
      Promise.resolve(this.answered)
        .then(ask)
        .finally(() => this.#open.delete(key)),
    );
  }
}
