// The git that a workspace's agent uses. It borrows the user's objects and shares nothing else. The agent can write its
// config and hooks, so after it is made the server runs it only as the agent's own commands run.
import { existsSync } from "node:fs";
import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { logIfBug } from "../../../support/log.ts";
import { type RunResult, runToEnd } from "../../run-to-end.ts";
import { entryAt, realPathOf } from "../files/paths.ts";
import { readStart } from "../files/safe-files.ts";
import type { Launcher, SpawnSpec } from "../process/launcher.ts";
import { buildPolicy } from "../sandbox/build-policy.ts";
import { confine } from "../sandbox/sandbox.ts";
import { GIT_LIMITS, type Git, gitVariables, outputOf, requireGit, type Setting } from "./git.ts";
import type { Manifest, Repository } from "./manifest.ts";

export const BRANCH_PREFIX = "heddle/";

const SHA256_LENGTH = 64;
const LIMITS = { maxProcesses: 256, maxMemoryMb: 4096 };

const configText = (settings: Setting[]): string =>
  settings.map(([key, value]) => `[${key.replace(".", "]\n\t")} = ${JSON.stringify(value)}\n`).join("");

/** Writes a git folder at `dotGit`, with a copy of the user's branches and tags. */
export async function initOwnGit(git: Git, repository: Repository, dotGit: string, indexFile: string): Promise<void> {
  const { gitDir, branch, tip } = repository;
  const listing = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/remotes"];
  const refs = (await git.line(...listing))
    .split("\n")
    .filter((line) => !line.includes(` refs/heads/${BRANCH_PREFIX}`));
  const format: Setting[] = [
    ["core.repositoryformatversion", "1"],
    ["extensions.objectformat", "sha256"],
  ];
  const files = {
    HEAD: `ref: refs/heads/${branch}\n`,
    config: configText([...(tip.length === SHA256_LENGTH ? format : []), ["gc.auto", "0"], ...git.personal]),
    "packed-refs": refs.flatMap((line) => (line ? `${line}\n` : [])).join(""),
    "objects/info/alternates": `${join(gitDir, "objects")}\n`,
    [`refs/heads/${branch}`]: `${tip}\n`,
  };
  await mkdir(join(dotGit, "info"), { recursive: true });
  await Promise.all([
    ...Object.entries(files).map(async ([name, text]) => {
      await mkdir(dirname(join(dotGit, name)), { recursive: true });
      await writeFile(join(dotGit, name), text);
    }),
    ...["shallow", "info/exclude"]
      .filter((name) => existsSync(join(gitDir, name)))
      .map((name) => copyFile(join(gitDir, name), join(dotGit, name))),
    copyFile(indexFile, join(dotGit, "index")),
  ]);
}

/** Prints the newest commit of the agent's work on a line, then a pack of what the user's repository lacks of it. */
const EXPORT = `
tip=$(git rev-parse -q --verify "refs/heads/$branch^{commit}") || tip=$known
head=$(git rev-parse -q --verify "HEAD^{commit}") || head=$tip
[ "$head" = "$tip" ] || ! git merge-base --is-ancestor "$tip" "$head" || tip=$head
echo "$tip"
[ "$tip" = "$known" ] || printf '%s\\n^%s\\n' "$tip" "$known" | git pack-objects -q --revs --local --stdout`;

/** Reads the index from stdin. A killed git leaves its locks, and no turn is running to hold one. */
const ADOPT = `
rm -f "$GIT_DIR/index.lock" "$GIT_DIR/HEAD.lock" "$GIT_DIR/refs/heads/$branch.lock"
cat >"$GIT_DIR/index.new"
mv "$GIT_DIR/index.new" "$GIT_DIR/index"
git update-ref "refs/heads/$branch" "$commit"
git symbolic-ref HEAD "refs/heads/$branch"
git merge --quit`;

export class OwnGit {
  readonly #run: (script: string, variables: Record<string, string>, input?: Buffer) => Promise<RunResult>;
  readonly #cwd: string;
  readonly #branch: string;

  constructor(launcher: Launcher, home: string, workspace: Manifest, { folder, branch }: Repository) {
    const cwd = join(workspace.path, folder);
    this.#cwd = cwd;
    this.#branch = branch;
    this.#run = async (script, variables, input) => {
      const env = { ...gitVariables(), ...variables, branch, GIT_DIR: join(cwd, ".git"), GIT_WORK_TREE: cwd };
      const args = ["-ec", `git() { "$0" "$@"; }\n${script}`, requireGit()];
      const owner = `git in ${workspace.path}`;
      const plain = { command: "/bin/sh", args, cwd, env };
      const spec = workspace.confined ? inSandbox(home, workspace, owner, plain) : plain;
      const result = await runToEnd((listeners) => launcher.spawn(spec, listeners), { ...GIT_LIMITS, input });
      await launcher.kill([], { owner });
      return result;
    };
  }

  /** Copies the agent's commits into `git`'s repository, and returns the newest. */
  async exportTo(git: Git, known: string): Promise<string> {
    if (this.#isAt(known)) return known;
    const output = outputOf(await this.#run(EXPORT, { known }), `Cannot read the commits in ${this.#cwd}`);
    const tip = output.subarray(0, known.length).toString();
    if (tip === known) return known;
    // `--strict` refuses a malformed object, and one that refers to an object that is missing.
    await git.run(["unpack-objects", "-q", "--strict"], output.subarray(known.length + 1));
    return (/^[0-9a-f]+$/.test(tip) && (await git.resolve(tip))) || known;
  }

  /**
   * Moves to a commit that the server has made of the files as they are. That fails if the agent has broken its git, or
   * the machine has no sandbox. The work is safe all the same, and the next commit takes this one's place.
   */
  async adopt(commit: string, index: Buffer): Promise<void> {
    await this.#run(ADOPT, { commit }, index).catch(logIfBug);
  }

  /** Most agents never commit, and two small files show that without a sandbox. */
  #isAt(commit: string): boolean {
    const holds = (name: string, text: string): boolean => {
      const path = join(this.#cwd, ".git", name);
      return (
        realPathOf(path) === path && entryAt(path)?.isFile() === true && `${readStart(path, 1024)}` === `${text}\n`
      );
    };
    return holds("HEAD", `ref: refs/heads/${this.#branch}`) && holds(`refs/heads/${this.#branch}`, commit);
  }
}

function inSandbox(home: string, workspace: Manifest, owner: string, spec: SpawnSpec): SpawnSpec {
  const writes = { writableRoots: [], networkAccess: false, excludeTmpdirEnvVar: true, excludeSlashTmp: true };
  const sandbox = { type: "workspaceWrite" as const, ...writes };
  const settings = { sandbox, cwd: workspace.path, workspaceRoots: [], environments: [] };
  const policy = buildPolicy({ home, settings, workspace: { ...workspace, layers: [] } });
  policy.reveal({ path: requireGit(), links: [] });
  return confine(policy, { owner, ownNetwork: true, unixSockets: "own", limits: LIMITS }, spec);
}
