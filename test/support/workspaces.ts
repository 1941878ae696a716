// A real repository, a server on it, and agents that run the commands they are given.
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { agentSite, outputsOf, shell, spawnFrom } from "./agents.ts";

export const WRITABLE = { sandbox: "workspace-write", approvalPolicy: "never" };

const SETTINGS = ["user.name=t", "user.email=t@example.invalid", "protocol.file.allow=always", "core.quotePath=false"];

export const git = (cwd: string, ...args: string[]) =>
  execFileSync("git", [...SETTINGS.flatMap((setting) => ["-c", setting]), "--no-optional-locks", ...args], {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
  }).trimEnd();

export function put(folder: string, files: Record<string, string>) {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
}

export function commitAll(folder: string, files: Record<string, string>) {
  put(folder, files);
  git(folder, "init", "-q", "-b", "main");
  git(folder, "add", "-A");
  git(folder, "commit", "-qm", "files");
}

/** Enough files for a folder to be copied on write. */
export const filler = (folder: string) =>
  Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`${folder}/filler/${index}`, ""]));

export const run = (cmd: string, options = {}) => shell(cmd, { yield_time_ms: 30_000, ...options });

export async function openRepository(files: Record<string, string> = {}, { env = {}, ...options }: any = {}) {
  const parts: Record<string, any[]> = {};
  const site = await agentSite(parts, options);
  commitAll(site.cwd, { a: "a\n", "sub/b": "b\n", ".gitignore": "node_modules\n.venv\n*.log\n.env\n", ...files });
  const paths = new Map<string, string>();
  const listed = (folder: string) => (existsSync(join(site.home, folder)) ? readdirSync(join(site.home, folder)) : []);
  const repository = {
    ...site,
    parts,
    client: await site.launch({ env }),
    git: (...args: string[]) => git(site.cwd, ...args),
    read: (path: string) => (existsSync(join(site.cwd, path)) ? readFileSync(join(site.cwd, path), "utf8") : null),
    branches: () =>
      git(site.cwd, "branch", "--list", "--format=%(refname:short)", "heddle/*").split("\n").filter(Boolean),
    /** Each file and folder that workspaces have in the home. */
    leftovers: () => [
      ...listed("worktrees"),
      ...listed("workspaces").filter((name) => name !== "tmp"),
      ...listed("workspaces/tmp"),
    ],
    async restart({ kill = false } = {}) {
      await (kill ? repository.client.kill() : repository.client.stop());
      repository.client = await site.launch({ env });
    },
    /** Has a new subagent in a workspace run a script. */
    async child(parent: string, name: string, script: string, spawnOptions = {}) {
      const path = `${paths.get(parent) ?? "/root"}/${name}`;
      parts[path] = [run(script), ...(parts[path] ?? [])];
      const id = await spawnFrom(repository.client, parent, name, { workspace: "worktree", ...spawnOptions });
      paths.set(id, path);
      const { turn } = await repository.client.waitFor("turn/completed", ({ threadId }) => threadId === id);
      expect(turn.error).toBeNull();
      const branch = `heddle/${path.slice("/root/".length).replace("/", "-")}-${id.slice(-12)}`;
      return { id, branch, folder: join(site.home, "worktrees", id), output: repository.lastOutput(path) };
    },
    /** Gives a subagent one more script or tool call, and returns the output. */
    async again(id: string, step: string | object) {
      const path = paths.get(id) as string;
      parts[path] = [typeof step === "string" ? run(step) : step];
      await repository.client.call("thread/resume", { threadId: id });
      const { turn } = await repository.client.call("heddle/agent/followup", { threadId: id, message: "more" });
      expect((await repository.client.ended(turn.id)).error).toBeNull();
      return repository.lastOutput(path);
    },
    lastOutput: (path: string): string => outputsOf(site.asked(path).at(-1)).at(-1) ?? "",
    diff: async (threadId: string) => (await repository.client.call("heddle/workspace/diff", { threadId })).diff,
    merge: async (threadId: string) => (await repository.client.call("heddle/workspace/merge", { threadId })).conflicts,
    update: async (threadId: string) =>
      (await repository.client.call("heddle/workspace/update", { threadId })).conflicts,
    close: (threadId: string) => repository.client.call("heddle/workspace/close", { threadId }),
  };
  return repository;
}
