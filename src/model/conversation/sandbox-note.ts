// What the model is told of its sandbox.
import type { ThreadConfig } from "../../protocol/runtime.ts";
import { domainListsOf, type NetworkRules, type PathRule } from "../../protocol/sandbox-rules.ts";

const listed = (paths: string[]): string => paths.join(", ");

function networkNote(hasAccess: boolean, lists: NetworkRules[] | null): string {
  if (!hasAccess) return "They have no network but a loopback of their own.";
  if (!lists) return "They have the network.";
  const hosts = listed(lists.at(-1)?.allow ?? []) || "none";
  const limited = lists.some((rules) => rules.limited) ? ", and only to read over plain HTTP" : "";
  return `They reach the network only through the proxy that their variables name${limited}. Allowed hosts: ${hosts}.`;
}

export function sandboxNote({ settings, runtime }: ThreadConfig): string {
  const { sandbox, sandboxRules, approvalPolicy, environments } = settings;
  if (environments.length === 0) return "This thread has no environment: you cannot run commands or touch files.";
  const masks =
    runtime.sandbox.maskSecrets && "Secrets from dotenv files read as [masked NAME]; programs get the real values.";
  if (sandbox.type === "dangerFullAccess" || sandbox.type === "externalSandbox") {
    return ["Commands run with no sandbox of Heddle's.", masks].filter(Boolean).join(" ");
  }
  const ruled = (wanted: PathRule["access"]): string[] =>
    (sandboxRules?.paths ?? [])
      .filter(({ access }) => access === wanted)
      .map(({ path, glob }) => (glob ? `${path}/${glob}` : path));
  const workspace = sandboxRules?.listedOnly ? [] : ["the workspace"];
  const reads = [...workspace, "system folders", "toolchains", "skills", ...runtime.sandbox.read];
  const writes = [
    ...(sandbox.type === "workspaceWrite" ? [...workspace, ...sandbox.writableRoots] : []),
    ...ruled("write"),
  ];
  const mayAsk =
    typeof approvalPolicy === "string" ? approvalPolicy !== "never" : approvalPolicy.granular.sandbox_approval;
  return [
    `Commands run in a sandbox. They can read ${listed(reads)}; any other path looks absent.`,
    `They can write only in ${listed([...writes, "your own $TMPDIR and tool caches"])}.`,
    writes.length > 0 && "`.codex`, `.agents` and any `.git` that you did not make are read-only.",
    ruled("read").length > 0 && `Read-only: ${listed(ruled("read"))}.`,
    ruled("denied").length > 0 && `Denied: ${listed(ruled("denied"))}.`,
    networkNote(sandbox.networkAccess, domainListsOf({ settings, runtime })),
    "Background processes and temporary files last between commands; variables and `cd` do not.",
    masks,
    mayAsk
      ? 'For more, set sandbox_permissions to "require_escalated" and give a justification; the user is then asked. Such a command finds your temporary files in $SANDBOX_TMP.'
      : "Nobody can approve more, so do not ask. If you need a path, tell the user to add it to `read` under [heddle.sandbox].",
  ]
    .filter(Boolean)
    .join(" ");
}
