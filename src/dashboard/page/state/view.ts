// What the user has chosen to look at. The part worth a link is kept in the address.
import { create } from "zustand";

export const VIEWS = ["fleet", "agents", "manager"] as const;

/** In place of a session's id, this selects the thread's own machine. */
export const THREAD_MACHINE = "thread";

export interface ViewAddress {
  view: (typeof VIEWS)[number];
  threadId: string | null;
  /** One session of the thread, or `THREAD_MACHINE`. Null means the latest session. */
  sessionId: string | null;
}

interface ViewState extends ViewAddress {
  query: string;
  collapsed: ReadonlySet<string>;
}

function currentAddress(): ViewAddress {
  const [, name, threadId = null, sessionId = null] = location.hash.split("/");
  return { view: VIEWS.find((view) => view === name) ?? "fleet", threadId, sessionId };
}

export const useView = create<ViewState>(() => ({ ...currentAddress(), query: "", collapsed: new Set() }));

addEventListener("hashchange", () => {
  const route = currentAddress();
  // The selection outlasts a look at another view.
  useView.setState(route.view === "agents" ? route : { view: route.view });
});

export const linkTo = (threadId: string | null, sessionId?: string): string =>
  ["#/agents", threadId, sessionId].filter(Boolean).join("/");

export const linkToView = (view: ViewAddress["view"], threadId: string | null): string =>
  view === "agents" ? linkTo(threadId) : `#/${view}`;

export const select = (threadId: string): void => location.assign(linkTo(threadId));

export const search = (query: string): void => useView.setState({ query });

export function setCollapsed(threadId: string, isCollapsed: boolean): void {
  const collapsed = new Set(useView.getState().collapsed);
  if (isCollapsed) collapsed.add(threadId);
  else collapsed.delete(threadId);
  useView.setState({ collapsed });
}
