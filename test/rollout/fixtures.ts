// Rollouts in Codex's format, built line by line.
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { wordsOf } from "../../src/protocol/items.ts";
import { storedEntries } from "../../src/store/rollout/stored-entries.ts";
import { openLocalStore } from "../../src/store/sqlite/open.ts";
import type { Store } from "../../src/store/store.ts";
import { scratchFolder, writeFiles } from "../tools/support.ts";

export const idOf = (serial: number) => `01900000-0000-7000-8000-${String(serial).padStart(12, "0")}`;

const timestamp = "2026-03-04T05:06:07.000Z";

export const event = (type: string, fields = {}) => ({ type: "event_msg", payload: { type, ...fields } });

export const message = (role: string, text: string) => ({
  type: "response_item",
  payload: { type: "message", role, content: [{ type: role === "assistant" ? "output_text" : "input_text", text }] },
});

export const meta = (serial: number, fields = {}) => ({
  type: "session_meta",
  payload: { id: idOf(serial), timestamp, cwd: "/work", originator: "test", history_mode: "paginated", ...fields },
});

export const LINES_PER_TURN = 6;

export const turn = (text: string) => [
  event("task_started", { turn_id: text }),
  message("user", text),
  event("item_completed", { turn_id: text, item: { type: "UserMessage", id: "u", content: [{ type: "text", text }] } }),
  event("item_completed", {
    turn_id: text,
    item: { type: "AgentMessage", id: "a", content: [{ type: "Text", text: `re:${text}` }] },
  }),
  message("assistant", `re:${text}`),
  event("task_complete", { turn_id: text }),
];

/** Ordinals go on from the base, if the first line names one. A legacy rollout has none. */
export function jsonl(lines: any[]) {
  const { history_mode, history_base } = lines[0].payload;
  const ordinal = (index: number) =>
    history_mode === "legacy" ? undefined : index + (history_base?.end_ordinal_exclusive ?? 0);
  return lines.map((line, index) => `${JSON.stringify({ timestamp, ordinal: ordinal(index), ...line })}\n`).join("");
}

export const baseAt = (serial: number, end: number) => ({
  history_base: { thread_id: idOf(serial), end_ordinal_exclusive: end },
});

export const fileName = (...serials: number[]) => `rollout-2026-03-04T05-06-07-${serials.map(idOf).join("_")}.jsonl`;

export function rolloutFile(content: string | Buffer, name = fileName(1)) {
  const folder = scratchFolder();
  writeFiles(folder, { [name]: content });
  return join(folder, name);
}

export async function openHome() {
  const home = scratchFolder();
  const store = await openLocalStore(home);
  onTestFinished(() => store.close());
  return { home, store };
}

export const turnsOf = async (store: Store, id: string) =>
  (await store.turns(id, { sortDirection: "asc", itemsView: "full" })).data;

export const shown = async (store: Store, id: string) =>
  (await turnsOf(store, id)).flatMap(({ items }) => items.map(wordsOf));

export const heard = async (store: Store, id: string) =>
  (await store.modelHistory(id))
    .map((json) => JSON.parse(json))
    .map((entry) => (entry.item ?? entry.items[0]).content[0].text);

export async function entriesOf(store: Store, id: string) {
  const entries = [];
  for await (const { entry } of storedEntries(store, id)) entries.push(entry);
  return entries;
}
