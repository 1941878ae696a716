// The page's shortcuts, and the card that lists them.
import { type ReactNode, useEffect } from "react";
import { toggleTheme } from "./state/theme.ts";
import { linkToView, useView, type ViewAddress } from "./state/view.ts";

const HELP_ID = "keys";

const show = (view: ViewAddress["view"]): void => location.assign(linkToView(view, useView.getState().threadId));

function focusInAgents(selector: string): void {
  show("agents");
  // The address changes a moment later, and the field must be there by the next frame.
  useView.setState({ view: "agents" });
  requestAnimationFrame(() => document.querySelector<HTMLElement>(selector)?.focus());
}

const SHORTCUTS: Record<string, [string, () => unknown]> = {
  1: ["Fleet", () => show("fleet")],
  2: ["Agents", () => focusInAgents("[role=tree]")],
  3: ["Manager", () => show("manager")],
  "/": ["Search the agents", () => focusInAgents("[type=search]")],
  m: ["Write a message", () => focusInAgents("textarea")],
  s: ["Scrub the timeline, with ← and →", () => document.querySelector<HTMLElement>("[type=range]")?.focus()],
  t: ["Switch the theme", toggleTheme],
  "?": ["Show these keys", () => document.getElementById(HELP_ID)?.togglePopover()],
};

const OTHER_KEYS = { "↑ ↓": "Select an agent in the tree", "← →": "Collapse or expand it", Esc: "Leave a text field" };

function onKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  const isTyping = target.matches("textarea, select, [type=search]");
  if (isTyping && event.key === "Escape") target.blur();
  const [, act] = SHORTCUTS[event.key] ?? [];
  if (!act || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
}

export function Keys(): ReactNode {
  useEffect(() => {
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <>
      <button type="button" className="quiet" popoverTarget={HELP_ID}>
        Keys
      </button>
      <dl id={HELP_ID} className="keys" popover="auto">
        {[...Object.entries(SHORTCUTS).map(([key, [does]]) => [key, does]), ...Object.entries(OTHER_KEYS)].map(
          ([key, does]) => (
            <div key={key}>
              <dt>{key}</dt>
              <dd>{does}</dd>
            </div>
          ),
        )}
      </dl>
    </>
  );
}
