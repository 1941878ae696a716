// Pairs calls with their outputs. A provider refuses a history with an output that has no call, a call that has no
// output of its own, or one id twice, and local servers count their ids from zero in every reply.
import { type CallItem, type OutputItem, outputFor } from "../../protocol/model-items.ts";
import { legalName } from "../names.ts";

/** The limits of the Responses API. */
const MAX_ID_LENGTH = 64;
const MAX_NAME_LENGTH = 128;

const NEVER_APPROVED = "aborted: this call was waiting for approval, and did not run.";
const NONE: readonly string[] = [];

interface OpenCall {
  type: CallItem["type"];
  call_id: string;
  output: string | null;
  item: CallItem;
  awaitsApproval?: boolean;
}

const legal = (name: string): string => legalName(name).slice(0, MAX_NAME_LENGTH) || "_";

export class OpenCalls {
  hasOutputs = false;
  /** The calls of the newest reply, in order. Their outputs finish in any order. */
  #calls: OpenCall[] = [];
  // Most threads never make a call.
  #unanswered: Map<string, OpenCall[]> | undefined;
  #usedIds: Set<string> | undefined;

  unusedId(id: string): string {
    const isFree = (each: string): boolean => !this.#usedIds?.has(each);
    if (id !== "" && id.length <= MAX_ID_LENGTH && isFree(id)) return id;
    for (let serial = this.#usedIds?.size ?? 0; ; serial++) {
      const numbered = `${id.slice(0, MAX_ID_LENGTH / 2) || "call"}_${serial}`;
      if (isFree(numbered)) return numbered;
    }
  }

  /** Returns the call as a provider takes it back. */
  open(item: CallItem): CallItem {
    const call: OpenCall = { type: item.type, call_id: this.unusedId(item.call_id), output: null, item };
    this.#usedIds = (this.#usedIds ?? new Set<string>()).add(call.call_id);
    this.#unanswered ??= new Map();
    this.#unanswered.getOrInsert(item.call_id, []).push(call);
    this.#calls.push(call);
    const namespace = item.namespace ? legal(item.namespace) : undefined;
    return { ...item, call_id: call.call_id, name: legal(item.name), namespace };
  }

  answer(item: OutputItem): void {
    const call = this.#unanswered?.get(item.call_id)?.shift();
    if (!call) return;
    call.output = JSON.stringify({ ...item, type: `${call.type}_output`, call_id: call.call_id });
    this.hasOutputs = true;
  }

  noteApproval(callId: string, awaited: boolean): void {
    const call = this.#unanswered?.get(callId)?.[0];
    if (call) call.awaitsApproval = awaited;
  }

  unapproved(): CallItem[] {
    return this.#calls.flatMap(({ item, output, awaitsApproval }) => (awaitsApproval && output === null ? item : []));
  }

  /** The outputs that have come, in the order of their calls. */
  outputs(): string[] {
    return this.#calls.flatMap(({ output }) => output ?? []);
  }

  /** An output for each call, in order. */
  close(missingOutput: string): readonly string[] {
    if (this.#calls.length === 0) return NONE;
    const outputs = this.#calls.map(
      (call) => call.output ?? JSON.stringify(outputFor(call, call.awaitsApproval ? NEVER_APPROVED : missingOutput)),
    );
    this.#calls = [];
    this.#unanswered = undefined;
    this.hasOutputs = false;
    return outputs;
  }
}
