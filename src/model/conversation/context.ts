// What the model is told about its surroundings. A section is told again only when it has changed, so that each
// request begins with the one before and stays in the provider's cache.
import { shellName } from "../../environment/shell.ts";
import { type MessageItem, textMessage } from "../../protocol/model-items.ts";
import type { ThreadConfig } from "../../protocol/runtime.ts";
import type { ThreadSettings } from "../../protocol/settings.ts";
import { spawnOriginOf, type ThreadIdentity } from "../../protocol/thread.ts";
import { sandboxNote } from "./sandbox-note.ts";

export interface ContextSection {
  section: string;
  item: MessageItem;
  json: string;
}

const PROJECT_HEADING = "# AGENTS.md instructions";
const ENVIRONMENT_TAG = "<environment_context>";

/** How the user-role sections begin, here and in Codex's rollouts. */
export const CONTEXT_PREFIXES = [PROJECT_HEADING, ENVIRONMENT_TAG];

/** Whether a message is the last that a tree's agents have in common, wherever each of them works. */
export const endsSharedContext = (text: string): boolean => text.startsWith(PROJECT_HEADING);

function sectionOf(
  section: string,
  role: "user" | "developer",
  paragraphs: (string | null | false)[],
): ContextSection[] {
  const item = textMessage(role, paragraphs.filter(Boolean).join("\n\n"));
  return paragraphs.some(Boolean) ? [{ section, item, json: JSON.stringify(item) }] : [];
}

function sectionsOf({ settings, runtime }: ThreadConfig, date: string): ContextSection[] {
  const skills = runtime.skills.map(({ name, description, path }) => `- ${name}: ${description} (${path})`);
  const documents = runtime.userInstructions.map(({ path, text }) => `## ${path}\n\n${text}`);
  const places = settings.environments.map(
    ({ cwd, runtimeWorkspaceRoots }) =>
      `cwd: ${cwd}\nworkspace: ${runtimeWorkspaceRoots.join(", ")}\nshell: ${shellName()}\n`,
  );
  return [
    ...sectionOf("developer", "developer", [
      settings.developerInstructions,
      skills.length > 0 && `Skills. When one fits the task, read its file first and follow it.\n${skills.join("\n")}`,
      sandboxNote({ settings, runtime }),
    ]),
    ...sectionOf("project", "user", [documents.length > 0 && PROJECT_HEADING, ...documents]),
    ...sectionOf("environment", "user", [
      `${ENVIRONMENT_TAG}\n${places.join("")}date: ${date}\n</environment_context>`,
    ]),
  ];
}

function agentSection({ source, agent }: ThreadIdentity): ContextSection[] {
  const origin = spawnOriginOf(source);
  if (!origin) return [];
  return sectionOf("agent", "developer", [
    `You are the subagent ${origin.agent_path}. Any conversation above is background from the agent that spawned you. ` +
      "Do only the task in the next message; your final message is sent to that agent.",
    agent?.worktree
      ? `You work in your own copy of the checkout, ${agent.worktree.path}, on the branch ${agent.worktree.branch}. You may commit there, and what you leave uncommitted is committed for you.`
      : null,
  ]);
}

// Most threads have the very same settings object, and then share these too.
const known = new WeakMap<
  ThreadSettings,
  { runtime: ThreadConfig["runtime"]; date: string; sections: ContextSection[] }
>();

export function contextFor(config: ThreadConfig, thread: ThreadIdentity): ContextSection[] {
  const date = new Date().toDateString();
  let cached = known.get(config.settings);
  if (cached?.runtime !== config.runtime || cached.date !== date) {
    cached = { runtime: config.runtime, date, sections: sectionsOf(config, date) };
    known.set(config.settings, cached);
  }
  return [...cached.sections, ...agentSection(thread)];
}
