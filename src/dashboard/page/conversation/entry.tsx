// One entry of a conversation. All text is a child of an element, so none of it is ever markup.
import { memo, type ReactNode } from "react";
import { type FileUpdateChange, wordsOf } from "../../../protocol/items.ts";
import { count, type Tone } from "../format.ts";
import { MAX_OUTPUT_CHARACTERS, type TranscriptEntry } from "../state/transcript.ts";
import { linkTo } from "../state/view.ts";

const MAX_DIFF_LINES = 400;

const STATUS = {
  inProgress: ["in progress", "work"],
  completed: ["done", "tool"],
  failed: ["failed", "fault"],
  declined: ["declined", "rest"],
} satisfies Record<string, [string, Tone]>;

const tailOf = (path: string): string => path.replace(/^.+(\/[^/]+\/[^/]+)$/, "…$1");

interface CallProps {
  title: string;
  hint?: string;
  status: keyof typeof STATUS;
  children?: ReactNode;
}

const Call = ({ title, hint, status, children }: CallProps): ReactNode => (
  <div className="call">
    <header>
      <code title={hint}>{title}</code>
      <span className="state-name" data-tone={STATUS[status][1]}>
        {STATUS[status][0]}
      </span>
    </header>
    {children}
  </div>
);

/** An added or deleted file's `diff` is its plain text. */
function Diff({ kind, diff }: FileUpdateChange): ReactNode {
  const sign = { add: "+", delete: "-", update: "" }[kind.type];
  const lines = diff.trimEnd().split("\n");
  const shown = lines.slice(0, MAX_DIFF_LINES).map((line, number) => ({ number, text: sign + line }));
  return (
    <pre className="diff">
      {shown.map(({ number, text }) => (
        <span key={number} data-sign={text[0]}>
          {text}
        </span>
      ))}
      {lines.length > shown.length && <span data-sign="@">{count(lines.length - shown.length)} more lines</span>}
    </pre>
  );
}

const Note = ({ children }: { children: ReactNode }): ReactNode => <p className="note">{children}</p>;

export const EntryView = memo(({ entry }: { entry: TranscriptEntry }): ReactNode => {
  switch (entry.type) {
    case "userMessage":
      return <p className="message user">{wordsOf(entry) || entry.content.map(({ type }) => `(${type})`).join(" ")}</p>;
    case "agentMessage":
      return <p className="message">{entry.text}</p>;
    case "reasoning":
      return <p className="message faint">{entry.summary.join("\n") || "Reasoning"}</p>;
    case "commandExecution":
      return (
        <Call title={`$ ${entry.commandActions[0]?.command ?? entry.command}`} status={entry.status}>
          {entry.aggregatedOutput && <pre>{entry.aggregatedOutput.slice(-MAX_OUTPUT_CHARACTERS)}</pre>}
        </Call>
      );
    case "fileChange":
      return entry.changes.map((change) => (
        <Call
          key={change.path}
          title={`${change.kind.type} ${tailOf(change.path)}`}
          hint={change.path}
          status={entry.status}
        >
          <Diff {...change} />
        </Call>
      ));
    case "mcpToolCall":
    case "dynamicToolCall":
      return (
        <Call title={"server" in entry ? `${entry.server}.${entry.tool}` : entry.tool} status={entry.status}>
          <pre>{JSON.stringify(entry.arguments, null, 2)}</pre>
        </Call>
      );
    case "collabAgentToolCall":
      return <Call title={entry.tool === "wait" ? "wait_agent" : "close_agent"} status={entry.status} />;
    case "subAgentActivity":
      return (
        <Note>
          <a href={linkTo(entry.agentThreadId)}>{entry.agentPath}</a> {entry.kind}
        </Note>
      );
    case "imageView":
      return <Note>Looked at {entry.path}</Note>;
    case "contextCompaction":
      return <Note>The history was compacted.</Note>;
    case "turnEnd":
      return (
        <Note>{entry.turn.error ? `The turn failed: ${entry.turn.error.message}` : "The turn was interrupted."}</Note>
      );
  }
});
