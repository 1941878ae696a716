import type { ReactNode } from "react";
import { AgentsView } from "./agents/agents-view.tsx";
import { FleetView } from "./fleet/fleet-view.tsx";
import { Keys } from "./keys.tsx";
import { ManagerView } from "./manager-view.tsx";
import { Empty } from "./parts.tsx";
import { notify, useNotice } from "./state/commands.ts";
import { useFleet } from "./state/fleet.ts";
import { toggleTheme } from "./state/theme.ts";
import { linkToView, useView, VIEWS } from "./state/view.ts";

const PAGES = { fleet: FleetView, agents: AgentsView, manager: ManagerView };

function TopBar(): ReactNode {
  const { view: current, threadId } = useView();
  const isConnected = useFleet(({ rpc }) => rpc !== null);
  return (
    <header className="top-bar">
      <img src="icon.svg" alt="" />
      <h1>Heddle</h1>
      <nav>
        {VIEWS.map((view, index) => (
          <a
            key={view}
            href={linkToView(view, threadId)}
            aria-current={view === current}
            aria-keyshortcuts={`${index + 1}`}
          >
            {view}
          </a>
        ))}
      </nav>
      <span className="state-name" role="status" data-tone={isConnected ? "tool" : "fault"}>
        {isConnected ? "Connected" : "Disconnected"}
      </span>
      <Keys />
      <button
        type="button"
        className="theme"
        onClick={toggleTheme}
        aria-label="Switch theme"
        title="Switch theme (t)"
      />
    </header>
  );
}

function Notice(): ReactNode {
  const { text } = useNotice();
  if (!text) return null;
  return (
    <div className="notice" role="alert">
      <p>{text}</p>
      <button type="button" onClick={() => notify(null)}>
        Dismiss
      </button>
    </div>
  );
}

export function App(): ReactNode {
  const Page = PAGES[useView(({ view }) => view)];
  const problem = useFleet((state) => state.problem);
  const hasData = useFleet(({ fleet }) => fleet !== null);
  return (
    <>
      <TopBar />
      {problem && (
        <p className="banner" role="alert">
          {problem} Trying again. If it was started anew with another URL, open that one.
        </p>
      )}
      <main data-stale={problem !== null}>
        {hasData ? <Page /> : <Empty>{problem ? "There is nothing to show yet." : "Connecting…"}</Empty>}
      </main>
      <Notice />
    </>
  );
}
